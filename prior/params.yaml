# The budget of the shipped weights. docs/pipeline.md explains the two stages beside this file.
pretrain: {seed: 0, series: 600000, steps: 16000, memory_steps: 4000, width: 256}
# That of the diffusion which is tried in place of the linear operator.
diffusion: {seed: 0, series: 48000, denoiser_steps: 3000, operator_steps: 800, width: 96}
