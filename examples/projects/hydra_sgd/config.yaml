seed: 0
steps: 600
data:
  standardize: false
optim:
  lr: 0.02
