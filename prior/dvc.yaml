# Apart from the paper's stages, since these change the package and need the peers: dvc repro prior/dvc.yaml
stages:
  pretrain:
    wdir: ..
    cmd: python -m pipeline.stages.pretrain
    params: [revisions.prior, {prior/params.yaml: [pretrain]}]
    # `persist`, so that a run that fails leaves the package its weights.
    outs: [{src/ssol/data/prior.npz: {cache: false, persist: true}}, {metrics/pretraining.json: {cache: false}}]

  suite_peer:
    matrix: {model: [autoets, chronos-2]}
    wdir: ..
    cmd: python -m benchmarks.suite --again --models ${item.model}
    deps: [benchmarks/suite/tasks.yaml, benchmarks/peers/requirements.txt]
    params: [revisions.peers, revisions.suite]
    outs: [{"benchmarks/suite/results/${item.model}": {cache: false}}]
  suite_ssol:
    matrix: {model: [ssol-0-100, ssol-0, ssol]}
    wdir: ..
    cmd: python -m benchmarks.suite --again --models ${item.model}
    deps: [benchmarks/suite/tasks.yaml]
    params: [revisions.default, revisions.suite]
    outs: [{"benchmarks/suite/results/${item.model}": {cache: false}}]
  suite:
    wdir: ..
    cmd: python -m benchmarks.suite --models
    deps: [benchmarks/suite/page.py, benchmarks/suite/chronos-2.csv, benchmarks/suite/results, pipeline/report/markdown.py]
    outs: [{docs/suite.md: {cache: false}}, {docs/images/suite.png: {cache: false}}]
