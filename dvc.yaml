# The stages are generated from params.yaml. docs/pipeline.md draws them.
stages:
  # The source that can move a number is listed once, here. Other stages depend on these two digests of it.
  training_code:
    cmd: python -m pipeline.fingerprint training
    deps: [pipeline/parts.py, pipeline/train.py, src/ssol/config.py, src/ssol/data/prior.npz,
           src/ssol/diffusion, src/ssol/nets, src/ssol/panel, src/ssol/scoring, src/ssol/training,
           src/ssol/model/prepare, src/ssol/model/fitting.py, src/ssol/model/resuming.py]
    outs: [data/code/training]
  scoring_code:
    cmd: python -m pipeline.fingerprint scoring
    deps: [data/code/training, pipeline/protocol.py, src/ssol/model/inference]
    outs: [data/code/scoring]

  download: &download
    matrix: {data: "${enabled.datasets}"}
    cmd: python -m pipeline.download ${item.data}
    params: ["datasets.${item.data}.source"]
    outs: ["data/downloads/${item.data}"]
  split: &split
    matrix: {data: "${enabled.datasets}"}
    cmd: python -m pipeline.split ${item.data}
    deps: ["data/downloads/${item.data}", pipeline/split.py]
    params: ["datasets.${item.data}.split"]
    outs: ["data/parts/${item.data}"]
  download_other: {<<: *download, matrix: {data: "${enabled.not_forecast}"}}
  split_other: {<<: *split, matrix: {data: "${enabled.not_forecast}"}}

  train:
    matrix: {data: "${enabled.datasets}"}
    cmd: python -m pipeline.train forecast ${item.data} default ${horizon}
    deps: &to_train [data/code/training, "data/parts/${item.data}"]
    params: &default [seed, lookback, default, "budgets.${budget}.effort.forecast"]
    outs: ["models/${budget}/${item.data}/default-${horizon}"]
  evaluate:
    matrix: {data: "${enabled.datasets}"}
    cmd: python -m pipeline.evaluate ${item.data} default ${horizon}
    deps: [data/code/scoring, pipeline/evaluate.py, "data/parts/${item.data}", "models/${budget}/${item.data}/default-${horizon}"]
    params: &scoring [scoring, "budgets.${budget}.windows.default", "budgets.${budget}.windows.compared"]
    metrics: [{"metrics/results/${budget}/${item.data}/default-${horizon}.json": {cache: false}}]

  train_imputation:
    matrix: {data: "${enabled.imputation}"}
    cmd: python -m pipeline.train imputation ${item.data}
    deps: *to_train
    params: [seed, imputation.window, imputation.settings, "budgets.${budget}.effort.imputation"]
    outs: ["models/${budget}/${item.data}/imputation"]
  evaluate_imputation:
    matrix: {data: "${enabled.imputation}"}
    cmd: python -m pipeline.imputation ${item.data}
    deps: [data/code/scoring, pipeline/imputation.py, "data/parts/${item.data}", "models/${budget}/${item.data}/imputation"]
    params: [scoring, imputation.masks, imputation.least_fills]
    metrics: [{"metrics/results/${budget}/${item.data}/imputation.json": {cache: false}}]

  train_horizon:
    matrix: &horizons {data: "${enabled.horizons}", horizon: "${other_horizons}"}
    cmd: python -m pipeline.train forecast ${item.data} default ${item.horizon} horizons/
    deps: *to_train
    params: *default
    outs: ["models/${budget}/${item.data}/horizons/default-${item.horizon}"]
  evaluate_horizon:
    matrix: *horizons
    cmd: python -m pipeline.evaluate ${item.data} default ${item.horizon} horizons/
    deps: [data/code/scoring, pipeline/evaluate.py, "data/parts/${item.data}",
           "models/${budget}/${item.data}/horizons/default-${item.horizon}"]
    params: *scoring
    metrics: [{"metrics/results/${budget}/${item.data}/horizons/default-${item.horizon}.json": {cache: false}}]

  train_paper:
    matrix: {data: "${enabled.datasets}"}
    cmd: python -m pipeline.train forecast ${item.data} paper ${horizon}
    deps: *to_train
    params: [seed, lookback, paper, "datasets.${item.data}.paper", "budgets.${budget}.paper_steps.forecast"]
    outs: ["models/${budget}/${item.data}/paper-${horizon}"]
  evaluate_paper:
    matrix: {data: "${enabled.datasets}"}
    cmd: python -m pipeline.evaluate ${item.data} paper ${horizon}
    deps: [data/code/scoring, pipeline/evaluate.py, "data/parts/${item.data}", "models/${budget}/${item.data}/paper-${horizon}"]
    params: [scoring, "budgets.${budget}.windows.paper", "budgets.${budget}.windows.compared"]
    metrics: [{"metrics/results/${budget}/${item.data}/paper-${horizon}.json": {cache: false}}]

  baselines:
    matrix: {data: "${enabled.datasets}"}
    cmd: python -m pipeline.baselines ${item.data} ${horizon}
    deps: [data/code/scoring, pipeline/baselines.py, src/ssol/reference/dlinear.py, "data/parts/${item.data}"]
    params: [seed, lookback, scoring, "budgets.${budget}.effort.baseline", "budgets.${budget}.windows.compared"]
    metrics: [{"metrics/results/${budget}/${item.data}/baselines-${horizon}": {cache: false}}]

  checks:
    matrix: {data: "${enabled.checks}", recipe: [default, paper]}
    cmd: python -m pipeline.checks ${item.data} ${item.recipe} ${horizon}
    deps: [data/code/scoring, pipeline/checks.py, "data/parts/${item.data}",
           "models/${budget}/${item.data}/${item.recipe}-${horizon}"]
    params: [scoring, checks, "budgets.${budget}.windows.compared"]
    metrics: [{"metrics/results/${budget}/${item.data}/checks-${item.recipe}-${horizon}.json": {cache: false}}]

  ablation_conditioners:
    matrix: {data: "${enabled.ablations}"}
    cmd: python -m pipeline.train conditioners ${item.data}
    deps: *to_train
    params: [lookback, default.prior, default.location, default.spread, ablation.horizon, "ablation.seeds.${item.data}",
             "budgets.${budget}.effort.ablation"]
    outs: ["models/${budget}/${item.data}/ablation-conditioners"]
  train_ablation:
    matrix: {data: "${enabled.ablations}", variant: "${ablation.variants}"}
    cmd: python -m pipeline.train variant ${item.data} default ${item.variant}
    deps: [data/code/training, "data/parts/${item.data}", "models/${budget}/${item.data}/ablation-conditioners"]
    params: [default.denoiser, default.operator, "ablation.variants.${item.variant}", "budgets.${budget}.effort.ablation"]
    outs: ["models/${budget}/${item.data}/ablation-default/${item.variant}"]
  train_paper_ablation:
    matrix: {data: "${enabled.paper_ablations}", variant: "${ablation.variants}"}
    cmd: python -m pipeline.train variant ${item.data} paper ${item.variant}
    deps: *to_train
    params: [lookback, paper, "datasets.${item.data}.paper", ablation.horizon, "ablation.seeds.${item.data}",
             "ablation.variants.${item.variant}", "budgets.${budget}.paper_steps.ablation"]
    outs: ["models/${budget}/${item.data}/ablation-paper/${item.variant}"]
  evaluate_ablation: &evaluate_ablation
    matrix: {data: "${enabled.ablations}", recipe: [default]}
    cmd: python -m pipeline.ablations ${item.data} ${item.recipe}
    deps: [data/code/scoring, pipeline/ablations.py, "data/parts/${item.data}",
           "models/${budget}/${item.data}/ablation-${item.recipe}"]
    params: [scoring, ablation.variants, "budgets.${budget}.windows.compared"]
    metrics: [{"metrics/results/${budget}/${item.data}/ablation-${item.recipe}": {cache: false}}]
  evaluate_paper_ablation: {<<: *evaluate_ablation, matrix: {data: "${enabled.paper_ablations}", recipe: [paper]}}

  reference:
    matrix: {data: "${enabled.references}", model: "${references.models}", horizon: "${references.horizons}"}
    cmd: python -m pipeline.references accuracy ${item.data} ${item.model} ${item.horizon}
    deps: &to_compare [data/code/scoring, pipeline/references.py, src/ssol/reference, "data/parts/${item.data}"]
    params: [seed, lookback, scoring, "budgets.${budget}.effort.reference", "budgets.${budget}.windows.compared"]
    metrics: [{"metrics/results/${budget}/${item.data}/${item.model}-${item.horizon}": {cache: false}}]
  reference_runtime:
    matrix: {data: "${enabled.references}"}
    cmd: python -m pipeline.references runtime ${item.data}
    deps: *to_compare
    params: [lookback, scoring.samples, references.models, references.timed_horizons]
    metrics: [{"metrics/results/${budget}/${item.data}/runtime": {cache: false}}]

  # After a failure, or on a fresh clone: dvc repro --single-item report track
  report:
    cmd: python -m pipeline.report
    deps: ["metrics/results/${budget}", metrics/published, metrics/channels, pipeline/report, pipeline/pictures.py]
    params: [enabled, horizon, other_horizons, references]
    outs: [{docs/results.md: {cache: false}}, {docs/results: {cache: false}}]
  track:
    cmd: python -m pipeline.track
    deps: ["metrics/results/${budget}"]
    # Git ignores this list, so the stage runs again wherever the store is new.
    outs: [{mlruns/tracked.txt: {cache: false}}]

plots:
  - Reliability on ETTh1:
      x: level
      y:
        metrics/results/${budget}/ETTh1/default-${horizon}.json: observed
        metrics/results/${budget}/ETTh1/paper-${horizon}.json: observed
  - Error by lead time:
      x: lead
      y:
        metrics/results/${budget}/ETTh1/default-${horizon}.json: crps
        metrics/results/${budget}/ETTm1/default-${horizon}.json: crps
        metrics/results/${budget}/ETTm2/default-${horizon}.json: crps
        metrics/results/${budget}/Weather/default-${horizon}.json: crps
