# docs/pipeline.md draws these stages. Small files in git stand for data and models, and `revisions` for the code.
stages:
  device:
    cmd: python -m pipeline.stages.device
    always_changed: true
    params: [device]
    outs: [{data/device.txt: {cache: false}}]
  split:
    matrix: {data: "${enabled.tables}"}
    cmd: python -m pipeline.stages.split ${item.data}
    deps: [pipeline/download.py, pipeline/panels.py, pipeline/stages/split.py, src/ssol/panel, src/ssol/tables]
    params: ["datasets.${item.data}"]
    outs: ["data/parts/${item.data}", {"data/${item.data}.json": {cache: false}}]

  train:
    matrix: &forecasts {data: "${enabled.datasets}", recipe: "${enabled.recipes}"}
    cmd: python -m pipeline.stages.train ${item.data} ${item.recipe} ${horizon}
    deps: &table_5 [data/device.txt, "data/${item.data}.json", metrics/published/settings.csv]
    params: [&recipe "revisions.${item.recipe}", seed, lookback, "recipes.${item.recipe}", "budgets.${budget}.forecast"]
    outs: ["models/${budget}/${item.data}/${item.recipe}-${horizon}",
           {"models/${budget}/${item.data}/${item.recipe}-${horizon}.json": {cache: false}}]
  evaluate:
    matrix: *forecasts
    cmd: python -m pipeline.stages.evaluate ${item.data} ${item.recipe} ${horizon}
    deps: &model [data/device.txt, "data/${item.data}.json", "models/${budget}/${item.data}/${item.recipe}-${horizon}.json"]
    params: [*recipe, revisions.scoring, scoring, "budgets.${budget}.windows"]
    outs: [{"metrics/results/${budget}/${item.data}/${item.recipe}-${horizon}.json": {cache: false}}]
    metrics: [{"metrics/${budget}/${item.data}-${item.recipe}.json": {cache: false}}]
  checks:
    matrix: {data: "${enabled.checks}", recipe: "${enabled.recipes}"}
    cmd: python -m pipeline.stages.checks ${item.data} ${item.recipe} ${horizon}
    deps: *model
    params: [*recipe, revisions.checks, revisions.scoring, scoring, checks, &compared "budgets.${budget}.windows.compared"]
    outs: [{"metrics/results/${budget}/${item.data}/checks-${item.recipe}-${horizon}.json": {cache: false}}]

  # Each of these trains and scores.
  baselines:
    matrix: {data: "${enabled.datasets}"}
    cmd: python -m pipeline.stages.baselines ${item.data} ${horizon}
    deps: &data [data/device.txt, "data/${item.data}.json"]
    params: [revisions.baselines, revisions.scoring, seed, lookback, scoring, "budgets.${budget}.baseline", *compared]
    outs: [{"metrics/results/${budget}/${item.data}/baselines-${horizon}": {cache: false}}]
  peer:
    matrix: {data: "${enabled.peers}", model: "${peers}"}
    cmd: python -m benchmarks.peers.stage ${item.data} ${item.model} ${horizon}
    deps: [data/device.txt, "data/${item.data}.json", benchmarks/peers/requirements.txt]
    params: [revisions.peers, revisions.scoring, lookback, "peer_steps.${item.model}", "budgets.${budget}.peer", *compared]
    outs: [{"metrics/results/${budget}/${item.data}/${item.model}-${horizon}.json": {cache: false}}]
  horizon:
    matrix: {data: "${enabled.horizons}", steps: "${other_horizons}"}
    cmd: python -m pipeline.stages.horizons ${item.data} ${item.steps}
    deps: *data
    params: [revisions.default, revisions.scoring, seed, lookback, scoring, recipes.default, "budgets.${budget}.forecast",
             "budgets.${budget}.windows"]
    outs: ["models/${budget}/${item.data}/horizons/default-${item.steps}",
           {"metrics/results/${budget}/${item.data}/horizons/default-${item.steps}.json": {cache: false}}]
  ablation:
    matrix: {data: "${enabled.ablations}", variant: "${ablation.variants}"}
    cmd: python -m pipeline.stages.ablations ${item.data} ${item.variant}
    deps: *table_5
    params: [revisions.scored, revisions.ablations, revisions.scoring, lookback, scoring, recipes.scored, ablation.horizon,
             ablation.seeds, "ablation.variants.${item.variant}", "budgets.${budget}.ablation", *compared]
    outs: ["models/${budget}/${item.data}/ablations/${item.variant}",
           {"metrics/results/${budget}/${item.data}/ablations/${item.variant}": {cache: false}}]
  imputation:
    matrix: {data: "${enabled.imputation}"}
    cmd: python -m pipeline.stages.imputation ${item.data}
    deps: *data
    params: [revisions.imputer, revisions.scoring, seed, scoring, imputation, "budgets.${budget}.imputation"]
    outs: ["models/${budget}/${item.data}/imputation", {"metrics/results/${budget}/${item.data}/imputation.json": {cache: false}}]
  reference:
    matrix: {data: "${enabled.references}", model: "${references.models}", steps: "${references.horizons}"}
    cmd: python -m pipeline.stages.references accuracy ${item.data} ${item.model} ${item.steps}
    deps: *data
    params: ["revisions.${item.model}", revisions.scoring, seed, lookback, scoring, "budgets.${budget}.reference", *compared]
    outs: [{"metrics/results/${budget}/${item.data}/${item.model}-${item.steps}": {cache: false}}]
  runtime:
    matrix: {data: "${enabled.references}"}
    cmd: python -m pipeline.stages.references runtime ${item.data}
    deps: *data
    params: [revisions.default, revisions.d3u, revisions.nsdiff, lookback, scoring.samples, references.models,
             references.timed_horizons]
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
