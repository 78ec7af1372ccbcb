# docs/pipeline.md draws these stages. Each depends on small files in git that stand for code, data and models.
stages:
  code:
    cmd: python -m pipeline.fingerprint
    deps: [pipeline, benchmarks/memory.py, benchmarks/peers, metrics/published/settings.csv, src/ssol/config.py,
           src/ssol/recipes.py, src/ssol/data/prior.npz, src/ssol/diffusion, src/ssol/model, src/ssol/nets, src/ssol/panel,
           src/ssol/reference, src/ssol/scoring, src/ssol/training]
    outs: [{data/code: {cache: false}}]
  split:
    matrix: {data: "${enabled.tables}"}
    cmd: python -m pipeline.split ${item.data}
    deps: [pipeline/download.py, pipeline/split.py, src/ssol/panel, src/ssol/tables]
    params: ["datasets.${item.data}"]
    outs: ["data/parts/${item.data}", {"data/${item.data}.json": {cache: false}}]

  train:
    matrix: &forecasts {data: "${enabled.datasets}", recipe: "${enabled.recipes}"}
    cmd: python -m pipeline.train ${item.data} ${item.recipe} ${horizon}
    deps: ["data/code/train-${item.recipe}", "data/${item.data}.json"]
    params: [device, seed, lookback, "recipes.${item.recipe}", "budgets.${budget}.forecast"]
    outs: ["models/${budget}/${item.data}/${item.recipe}-${horizon}",
           {"models/${budget}/${item.data}/${item.recipe}-${horizon}.json": {cache: false}}]
  evaluate:
    matrix: *forecasts
    cmd: python -m pipeline.evaluate ${item.data} ${item.recipe} ${horizon}
    deps: ["data/code/evaluate-${item.recipe}", "data/${item.data}.json", &model "models/${budget}/${item.data}/${item.recipe}-${horizon}.json"]
    params: [device, scoring, "budgets.${budget}.windows"]
    outs: [{"metrics/results/${budget}/${item.data}/${item.recipe}-${horizon}.json": {cache: false}}]
    metrics: [{"metrics/${budget}/${item.data}-${item.recipe}.json": {cache: false}}]
  checks:
    matrix: {data: "${enabled.checks}", recipe: "${enabled.recipes}"}
    cmd: python -m pipeline.checks ${item.data} ${item.recipe} ${horizon}
    deps: ["data/code/checks-${item.recipe}", "data/${item.data}.json", *model]
    params: [device, scoring, checks, &compared "budgets.${budget}.windows.compared"]
    outs: [{"metrics/results/${budget}/${item.data}/checks-${item.recipe}-${horizon}.json": {cache: false}}]

  # Each of these trains and scores.
  baselines:
    matrix: {data: "${enabled.datasets}"}
    cmd: python -m pipeline.baselines ${item.data} ${horizon}
    deps: [data/code/baselines, "data/${item.data}.json"]
    params: [device, seed, lookback, scoring, "budgets.${budget}.baseline", *compared]
    outs: [{"metrics/results/${budget}/${item.data}/baselines-${horizon}": {cache: false}}]
  peer:
    matrix: {data: "${enabled.peers}", model: "${peers}"}
    cmd: python -m benchmarks.peers.stage ${item.data} ${item.model} ${horizon}
    deps: [data/code/peer, "data/${item.data}.json"]
    params: [device, lookback, "budgets.${budget}.peer", *compared]
    outs: [{"metrics/results/${budget}/${item.data}/${item.model}-${horizon}.json": {cache: false}}]
  horizon:
    matrix: {data: "${enabled.horizons}", steps: "${other_horizons}"}
    cmd: python -m pipeline.horizons ${item.data} ${item.steps}
    deps: [data/code/horizons, "data/${item.data}.json"]
    params: [device, seed, lookback, scoring, recipes.default, "budgets.${budget}.forecast", "budgets.${budget}.windows"]
    outs: ["models/${budget}/${item.data}/horizons/default-${item.steps}",
           {"metrics/results/${budget}/${item.data}/horizons/default-${item.steps}.json": {cache: false}}]
  ablation:
    matrix: {data: "${enabled.ablations}", variant: "${ablation.variants}"}
    cmd: python -m pipeline.ablations ${item.data} ${item.variant}
    deps: [data/code/ablations, "data/${item.data}.json"]
    params: [device, lookback, scoring, recipes.scored, ablation.horizon, ablation.seeds,
             "ablation.variants.${item.variant}", "budgets.${budget}.ablation", *compared]
    outs: ["models/${budget}/${item.data}/ablations/${item.variant}",
           {"metrics/results/${budget}/${item.data}/ablations/${item.variant}": {cache: false}}]
  imputation:
    matrix: {data: "${enabled.imputation}"}
    cmd: python -m pipeline.imputation ${item.data}
    deps: [data/code/imputation, "data/${item.data}.json"]
    params: [device, seed, scoring, imputation, "budgets.${budget}.imputation"]
    outs: ["models/${budget}/${item.data}/imputation", {"metrics/results/${budget}/${item.data}/imputation.json": {cache: false}}]
  reference:
    matrix: {data: "${enabled.references}", model: "${references.models}", steps: "${references.horizons}"}
    cmd: python -m pipeline.references accuracy ${item.data} ${item.model} ${item.steps}
    deps: &references [data/code/references, "data/${item.data}.json"]
    params: [device, seed, lookback, scoring, "budgets.${budget}.reference", *compared]
    outs: [{"metrics/results/${budget}/${item.data}/${item.model}-${item.steps}": {cache: false}}]
  runtime:
    matrix: {data: "${enabled.references}"}
    cmd: python -m pipeline.references runtime ${item.data}
    deps: *references
    params: [device, lookback, scoring.samples, references.models, references.timed_horizons]
    outs: [{"metrics/results/${budget}/${item.data}/runtime": {cache: false}}]

  report:
    cmd: python -m pipeline.report
    deps: [metrics/results, metrics/published, metrics/benchmarks, pipeline/report, pipeline/pictures.py]
    params: [budget, enabled, horizon, other_horizons, peers, references]
    outs: [{docs/results.md: {cache: false}}, {docs/results: {cache: false}}]
  track:
    cmd: python -m pipeline.track
    deps: ["metrics/results/${budget}"]
    outs: [{mlruns/tracked.txt: {cache: false}}]  # not in git, so that a new store is filled again

plots:
  - Reliability on ETTh1: {x: level, y: {"metrics/results/${budget}/ETTh1/default-${horizon}.json": observed,
                                         "metrics/results/${budget}/ETTh1/scored-${horizon}.json": observed}}
  - Error by lead time: {x: lead, y: {"metrics/results/${budget}/ETTh1/default-${horizon}.json": crps,
                                      "metrics/results/${budget}/ETTh1/scored-${horizon}.json": crps}}
