# Settings of `dvc repro`, in the form that `dvc exp run -S` writes. docs/pipeline.md explains them.
seed: 0
lookback: 96
horizon: 192
budget: laptop
device: auto

# Each stands for the code behind some stages. tests/pipeline/test_revisions.py says when one must be raised.
revisions:
  default: 5
  paper: 1
  scored: 1
  imputer: 2
  baselines: 1
  d3u: 1
  nsdiff: 1
  ablations: 1
  checks: 1
  scoring: 1
  prior: 3
  suite: 3
  peers: 1  # no test can run the peers, so raise it by hand when their adapters change what they answer

# Changes to each recipe, by the sections of ssol.config.Settings.
recipes:
  default: {}
  paper: {}
  scored: {}

enabled:
  # Every study takes its data sets from `tables`.
  tables:
  - ETTh1
  - ETTm1
  - ETTm2
  - Weather
  - Electricity
  - Solar
  - Traffic
  - Energy
  datasets:
  - ETTh1
  - ETTm1
  - ETTm2
  - Weather
  - Electricity
  - Solar
  - Traffic
  recipes:
  - default
  - paper
  - scored
  checks:
  - ETTh1
  peers:
  - ETTh1
  - Weather
  horizons:
  - ETTh1
  ablations:
  - ETTh1
  - ETTm1
  - Weather
  imputation:
  - ETTh1
  - ETTm1
  - Weather
  - Energy
  references:
  - ETTh1
budgets:
  laptop:
    forecast:
      effort: 1
    ablation:
      effort: 0.3
    imputation: 1
    baseline: 1
    peer: 1
    reference: 0.5
    windows:
      headline: 1000
      compared: 100
  full:
    forecast:
      effort: 1
      epochs: 50
    ablation:
      effort: 1
      epochs: 50
    imputation: 1
    baseline: 1
    peer: 20
    reference: 4
    windows:
      headline: all
      compared: all

scoring:
  samples: 100
  seed: 0
other_horizons:
- 96
- 336
- 720
peers:
- patchtst
- itransformer
- timesnet
- csdi
peer_steps:
  patchtst: 600
  itransformer: 1000
  timesnet: 300
  csdi: 400
ablation:
  horizon: 96
  seeds:
  - 0
  - 1
  - 2
  variants:
    complete: {}
    no-frequency-block:
      denoiser:
        frequency_aware: false
    fourier:
      denoiser:
        basis: fourier
    score-only:
      operator:
        composition_weight: 0

checks:
  samples:
  - 1
  - 2
  - 5
  - 10
  - 20
  - 50
  - 100
  sigma_max:
  - 80
  - 20
  - 5
  - 2
  - 0.5
  seeds:
  - 0
  - 1
  - 2
  - 3
  - 4
references:
  models:
  - d3u
  - nsdiff
  horizons:
  - 96
  - 192
  timed_horizons:
  - 336
  - 720
imputation:
  window: 48
  settings: {}
  # A short test part is masked several times over, until this many windows are filled. One draw is too noisy.
  least_fills: 400
  # Runs of 3 cannot hide more than 75%, so the paper's "90%" hides 75%. The last mask truly hides 90%.
  masks:
  - ratio: 0.1
    run: 3
  - ratio: 0.25
    run: 3
  - ratio: 0.5
    run: 3
  - ratio: 0.75
    run: 3
  - ratio: 0.9
    run: 3
  - ratio: 0.9
    run: 9
datasets:
  ETTh1:
    source:
      address: 
        https://raw.githubusercontent.com/zhouhaoyi/ETDataset/1d16c8f4f943005d613b5bc962e9eeb06058cf07/ETT-small/ETTh1.csv
      sha256: f18de3ad269cef59bb07b5438d79bb3042d3be49bdeecf01c1cd6d29695ee066
    split:
      format: dated
      step: h
      ends:
      - 8640
      - 11520
      - 14400
  ETTm1:
    source:
      address: 
        https://raw.githubusercontent.com/zhouhaoyi/ETDataset/1d16c8f4f943005d613b5bc962e9eeb06058cf07/ETT-small/ETTm1.csv
      sha256: 6ce1759b1a18e3328421d5d75fadcb316c449fcd7cec32820c8dafda71986c9e
    split:
      format: dated
      step: 15min
      ends:
      - 34560
      - 46080
      - 57600
  ETTm2:
    source:
      address: 
        https://raw.githubusercontent.com/zhouhaoyi/ETDataset/1d16c8f4f943005d613b5bc962e9eeb06058cf07/ETT-small/ETTm2.csv
      sha256: db973ca252c6410a30d0469b13d696cf919648d0f3fd588c60f03fdbdbadd1fd
    split:
      format: dated
      step: 15min
      ends:
      - 34560
      - 46080
      - 57600
  Weather:
    source:
      address: 
        https://huggingface.co/datasets/thuml/Time-Series-Library/resolve/2b66e59ee19dac8f6f19fb5d4997f289fdfea357/weather/weather.csv
      sha256: 34ee981d07313e51da2a50bb600072c8ae4a69cb4b0651f4cb93a069d7a2ba63
    split:
      format: dated
      step: 10min
      ends:
      - 36887
      - 42157
      - 52696
  Electricity:
    source:
      address: 
        https://raw.githubusercontent.com/laiguokun/multivariate-time-series-data/7f402f185cc2435b5e66aed13a3b560ed142e023/electricity/electricity.txt.gz
      sha256: 3c4c069588198c1fcc95cace7bb69c99922129edfd673b7286661dad20badefa
    split:
      format: bare
      start: '2012-01-01'
      step: h
      ends:
      - 18412
      - 21044
      - 26304
  Solar:
    source:
      address: 
        https://raw.githubusercontent.com/laiguokun/multivariate-time-series-data/7f402f185cc2435b5e66aed13a3b560ed142e023/solar-energy/solar_AL.txt.gz
      sha256: 1ae9329c3e1032acbb8dd080bfc397c44507006812a715d2788f172820489a1c
    split:
      format: bare
      start: '2006-01-01'
      step: 10min
      ends:
      - 36792
      - 42048
      - 52560
  Traffic:
    source:
      address: 
        https://raw.githubusercontent.com/laiguokun/multivariate-time-series-data/7f402f185cc2435b5e66aed13a3b560ed142e023/traffic/traffic.txt.gz
      sha256: c7be5a00519d344a5ec0eabdbfec5ea0c7dd1eed5f9b1a3843a93bb88086a56d
    split:
      format: bare
      start: '2015-01-01'
      step: h
      ends:
      - 12280
      - 14036
      - 17544
  Energy:
    source:
      address: 
        https://raw.githubusercontent.com/LuisM78/Appliances-energy-prediction-data/e3e4c27a4ae2b41b21f84b4c9ac2d822d3d0ace1/energydata_complete.csv
      sha256: 2820bf712ad0275cb18b85a05250926100d8e65ebb9f4d2d016ca91ea152a25d
    split:
      format: dated
      step: 10min
      ends:
      - 13814
      - 15788
      - 19735
  Greensboro:  # the embedded data, and the pattern for a table of your own
    source:
      address: src/ssol/data/greensboro.csv.gz
      sha256: 1f79ca4eaed36d5515bb1464b744f5ea1fce4f6f5e09dd76cf5645a7784a76f6
    split:
      ends:
      - 0.7
      - 0.8
      - 1.0
download:
  attempts: 4
  timeout_seconds: 60
tracking:
  store: .
  experiment:

# Tables that `make retrain` and `make schedule` keep a champion for, by name. See docs/operations.md.
feeds:
#  load: {data: exports/load.csv, horizon: 24}
#  sales: {data: exports/sales.parquet, horizon: 14d, id: store, cron: "0 5 * * 1"}
