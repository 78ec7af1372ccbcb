# Apart from the paper's stages, since these change the package and need the peers: dvc repro prior/dvc.yaml
stages:
  pretrain:
    wdir: ..
    cmd: python -m pipeline.pretrain
    deps: [pipeline/pretrain.py, src/ssol/prior, src/ssol/nets/experts, src/ssol/nets/conditioners/weigher.py,
           src/ssol/nets/denoisers/colouring.py, src/ssol/training/lessons.py, src/ssol/training/loop.py,
           src/ssol/training/optimiser.py]
    params: [{prior/params.yaml: [pretrain]}]
    # `persist`, so that a run that fails leaves the package its weights.
    outs: [{src/ssol/data/prior.npz: {cache: false, persist: true}}]
    metrics: [{metrics/pretraining.json: {cache: false}}]

  suite_ets:
    wdir: ..
    cmd: python -m benchmarks.suite --again --models autoets
    deps: [benchmarks/suite/entrants.py, benchmarks/suite/running.py, benchmarks/suite/tasks.yaml]
    outs: [{benchmarks/suite/results/autoets: {cache: false}}]
  # Times are compared only within a run, so these take turns on each task.
  suite_untrained:
    wdir: ..
    cmd: python -m benchmarks.suite --again --models chronos-2 ssol-0-100 ssol-0
    deps: [benchmarks/suite/entrants.py, benchmarks/suite/running.py, benchmarks/suite/tasks.yaml, data/code/scoring]
    outs: [{benchmarks/suite/results/chronos-2: {cache: false}}, {benchmarks/suite/results/ssol-0-100: {cache: false}},
           {benchmarks/suite/results/ssol-0: {cache: false}}]
  suite:
    wdir: ..
    cmd: python -m benchmarks.suite --again --models ssol
    deps: [benchmarks/suite/entrants.py, benchmarks/suite/running.py, benchmarks/suite/tasks.yaml, data/code/scoring,
           benchmarks/suite/page.py, benchmarks/suite/results/autoets, benchmarks/suite/results/chronos-2,
           benchmarks/suite/results/ssol-0-100, benchmarks/suite/results/ssol-0]
    outs: [{benchmarks/suite/results/ssol: {cache: false}}, {docs/suite.md: {cache: false}},
           {docs/images/suite.png: {cache: false}}]
