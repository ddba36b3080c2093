# @package _global_
defaults: [flow, _self_]
model:
  history: 2
optimizer:
  lr: 2.0e-3
  schedule: cosine
  warmup: 0.01
