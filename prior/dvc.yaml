# Apart from the paper's stages, since these change the package and need the peers: dvc repro prior/dvc.yaml
stages:
  pretrain:
    wdir: ..
    cmd: python -m pipeline.stages.pretrain
    params: [revisions.prior, {prior/params.yaml: [pretrain]}]
    # `persist`, so that a run that fails leaves the package its weights.
    outs: [{src/ssol/data/prior.npz: {cache: false, persist: true}}, {metrics/pretraining.json: {cache: false}}]
  diffusion:
    wdir: ..
    cmd: python -m benchmarks.diffusion
    deps: [src/ssol/data/prior.npz, pipeline/pretraining/diffusion.py, benchmarks/diffusion.py]
    params: [{prior/params.yaml: [diffusion]}]
    outs: [{metrics/diffusion.json: {cache: false}}]

  suite_peer:
    foreach: {autoets: leaderboard, chronos-2: leaderboard wider, chronos-2-extra: wider}
    do:
      wdir: ..
      cmd: python -m benchmarks.suite --again --jobs 2 --models ${key} --tasks ${item}
      deps: [benchmarks/suite/tasks.yaml, benchmarks/suite/wider.yaml, benchmarks/peers/requirements.txt]
      params: [revisions.peers, revisions.suite]
      outs: [{"benchmarks/suite/results/${key}": {cache: false}}]
  suite_ssol:
    matrix:
      model: [ssol, ssol-0, ssol-extra, ssol-0-walks, ssol-walks, ssol-0-no-structure, ssol-0-no-logs, ssol-0-no-leaders,
              ssol-member]
    wdir: ..
    cmd: python -m benchmarks.suite --again --jobs 2 --models ${item.model}
    deps: [benchmarks/suite/tasks.yaml, benchmarks/suite/wider.yaml]
    params: [revisions.default, revisions.suite]
    outs: [{"benchmarks/suite/results/${item.model}": {cache: false}}]
  # Times that are divided come from one run. It takes every fifth task, since Chronos-2 needs half an hour for all.
  suite_times:
    wdir: ..
    cmd: python -m benchmarks.suite --again --jobs 2 --out benchmarks/suite/times
      --models ssol ssol-0 ssol-member chronos-2 --tasks
      m1_monthly epf_de ett_1d saugeen_monthly aus_retail_1m buildings_1h bike_sharing_1h italy_covid_1d us_weather_1d
    deps: [benchmarks/suite/tasks.yaml, benchmarks/suite/wider.yaml, benchmarks/peers/requirements.txt]
    params: [revisions.default, revisions.peers, revisions.suite]
    outs: [{benchmarks/suite/times/results: {cache: false}}]
  suite:
    wdir: ..
    cmd: python -m benchmarks.suite --models
    deps: [benchmarks/suite/page.py, benchmarks/suite/chronos-2.csv, benchmarks/suite/results, pipeline/report/markdown.py]
    outs: [{docs/suite.md: {cache: false}}, {docs/images/suite.png: {cache: false}}]
