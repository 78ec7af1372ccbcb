# Settings of `dvc repro`. docs/pipeline.md explains them.

enabled:
  datasets: [ETTh1, ETTm1, ETTm2, Weather, Electricity, Solar, Traffic]
  not_forecast: [Energy]
  # Each study below may name only data sets from the two lists above.
  imputation: [ETTh1, ETTm1, Weather, Energy]
  horizons: [ETTh1]
  checks: [ETTh1, ETTm1]
  ablations: [ETTh1, ETTm1, Weather]
  paper_ablations: [ETTh1]
  references: [ETTh1]

budget: laptop
budgets:
  # `effort` is a factor on the training steps. `paper_steps` are for each of the two stages.
  laptop:
    effort: {forecast: 1, imputation: 1, ablation: 0.5, baseline: 1, reference: 0.5}
    paper_steps: {forecast: 2000, ablation: 1000}
    windows: {default: all, paper: 100, compared: 100}
  full:  # for a GPU
    effort: {forecast: 1, imputation: 1, ablation: 1, baseline: 1, reference: 4}
    paper_steps: {forecast: epochs, ablation: epochs}
    windows: {default: all, paper: all, compared: all}

seed: 0
lookback: 96
horizon: 192
other_horizons: [96, 336, 720]
scoring: {samples: 100, seed: 0}

# Changes to the `default` recipe for forecasting, by the sections of ssol.config.Settings.
default: {prior: {}, location: {}, spread: {}, denoiser: {}, operator: {}}
# The paper's Table 5. Its other columns are with each data set.
paper: {epochs: 50, learning_rate: 0.001}

ablation:
  horizon: 96
  seeds: {ETTh1: [0, 1, 2], ETTm1: [0], Weather: [0]}
  # `no-composition` needs no training of its own: it is `complete` as stage 1 left it.
  variants:
    complete: {}
    no-frequency-block: {frequency_aware: false}
    fourier: {basis: fourier}

checks:
  samples: [1, 2, 5, 10, 20, 50, 100]
  sigma_max: [80, 20, 5, 2, 0.5]
  seeds: [0, 1, 2, 3, 4]

references:
  models: [d3u, nsdiff]
  horizons: [96, 192]
  timed_horizons: [336, 720]

imputation:
  window: 48
  settings: {}
  # A short test part is masked several times over, until this many windows are filled. One draw is too noisy.
  least_fills: 400
  # Runs of 3 cannot hide more than 75%, so the paper's "90%" hides 75%. The last mask truly hides 90%.
  masks:
    - {ratio: 0.1, run: 3}
    - {ratio: 0.25, run: 3}
    - {ratio: 0.5, run: 3}
    - {ratio: 0.75, run: 3}
    - {ratio: 0.9, run: 3}
    - {ratio: 0.9, run: 9}

# `ends` are the rows at which the training, validation and test parts end.
datasets:
  ETTh1:
    source:
      address: https://raw.githubusercontent.com/zhouhaoyi/ETDataset/1d16c8f4f943005d613b5bc962e9eeb06058cf07/ETT-small/ETTh1.csv
      sha256: f18de3ad269cef59bb07b5438d79bb3042d3be49bdeecf01c1cd6d29695ee066
    split: {format: dated, step: h, ends: [8640, 11520, 14400]}
    paper: {batch_size: 32, layers: 4, wavelet_level: 3, basis: db1}  # Table 5 has no ETTh1; this is ETTm1's row
  ETTm1:
    source:
      address: https://raw.githubusercontent.com/zhouhaoyi/ETDataset/1d16c8f4f943005d613b5bc962e9eeb06058cf07/ETT-small/ETTm1.csv
      sha256: 6ce1759b1a18e3328421d5d75fadcb316c449fcd7cec32820c8dafda71986c9e
    split: {format: dated, step: 15min, ends: [34560, 46080, 57600]}
    paper: {batch_size: 32, layers: 4, wavelet_level: 3, basis: db1}
  ETTm2:
    source:
      address: https://raw.githubusercontent.com/zhouhaoyi/ETDataset/1d16c8f4f943005d613b5bc962e9eeb06058cf07/ETT-small/ETTm2.csv
      sha256: db973ca252c6410a30d0469b13d696cf919648d0f3fd588c60f03fdbdbadd1fd
    split: {format: dated, step: 15min, ends: [34560, 46080, 57600]}
    paper: {batch_size: 32, layers: 4, wavelet_level: 1, basis: db1}
  Weather:
    source:
      address: https://huggingface.co/datasets/thuml/Time-Series-Library/resolve/2b66e59ee19dac8f6f19fb5d4997f289fdfea357/weather/weather.csv
      sha256: 34ee981d07313e51da2a50bb600072c8ae4a69cb4b0651f4cb93a069d7a2ba63
    split: {format: dated, step: 10min, ends: [36887, 42157, 52696]}
    paper: {batch_size: 32, layers: 4, wavelet_level: 3, basis: db1}
  Electricity:
    source:
      address: https://raw.githubusercontent.com/laiguokun/multivariate-time-series-data/7f402f185cc2435b5e66aed13a3b560ed142e023/electricity/electricity.txt.gz
      sha256: 3c4c069588198c1fcc95cace7bb69c99922129edfd673b7286661dad20badefa
    split: {format: bare, start: "2012-01-01", step: h, ends: [18412, 21044, 26304]}
    paper: {batch_size: 8, layers: 4, wavelet_level: 3, basis: db1}
  Solar:
    source:
      address: https://raw.githubusercontent.com/laiguokun/multivariate-time-series-data/7f402f185cc2435b5e66aed13a3b560ed142e023/solar-energy/solar_AL.txt.gz
      sha256: 1ae9329c3e1032acbb8dd080bfc397c44507006812a715d2788f172820489a1c
    split: {format: bare, start: "2006-01-01", step: 10min, ends: [36792, 42048, 52560]}
    paper: {batch_size: 8, layers: 4, wavelet_level: 3, basis: db8}
  Traffic:
    source:
      address: https://raw.githubusercontent.com/laiguokun/multivariate-time-series-data/7f402f185cc2435b5e66aed13a3b560ed142e023/traffic/traffic.txt.gz
      sha256: c7be5a00519d344a5ec0eabdbfec5ea0c7dd1eed5f9b1a3843a93bb88086a56d
    split: {format: bare, start: "2015-01-01", step: h, ends: [12280, 14036, 17544]}
    paper: {batch_size: 16, layers: 1, wavelet_level: 1, basis: db1}
  Energy:
    source:
      address: https://raw.githubusercontent.com/LuisM78/Appliances-energy-prediction-data/e3e4c27a4ae2b41b21f84b4c9ac2d822d3d0ace1/energydata_complete.csv
      sha256: 2820bf712ad0275cb18b85a05250926100d8e65ebb9f4d2d016ca91ea152a25d
    split: {format: dated, step: 10min, ends: [13814, 15788, 19735]}
    paper: {batch_size: 32, layers: 4, wavelet_level: 3, basis: db1}
  Greensboro:  # the embedded data, and the pattern for a table of your own
    source:
      address: src/ssol/data/greensboro.csv.gz
      sha256: 1f79ca4eaed36d5515bb1464b744f5ea1fce4f6f5e09dd76cf5645a7784a76f6
    split: {ends: [0.7, 0.8, 1.0]}
    paper: {}

# These change no result, so they rerun nothing.
device: auto
download: {attempts: 4, timeout_seconds: 60}
tracking: {store: ., experiment: null}

# Tables that `make retrain` and `make schedule` keep a champion for, by name. See docs/operations.md.
feeds:
#  load: {data: exports/load.csv, horizon: 24}
#  sales: {data: exports/sales.parquet, horizon: 14d, id: store, cron: "0 5 * * 1"}
