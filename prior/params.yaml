# The budget of the shipped weights. docs/pipeline.md explains the two stages beside this file.
pretrain: {seed: 0, series: 600000, steps: 16000, memory_steps: 4000, width: 256}
