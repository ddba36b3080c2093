# @package _global_
model:
  head: deterministic
  chunk: 1
optimizer:
  lr: 3.0e-4
  weight_decay: 0.0
