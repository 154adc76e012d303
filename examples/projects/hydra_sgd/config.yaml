seed: 0
steps: 600
optim:
  lr: 0.02
  schedule: constant
