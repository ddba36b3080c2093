# @package _global_
defaults: [history, _self_]
model:
  execute: 4
  angles: [4]
  input_noise: 0.03
optimizer:
  weight_decay: 0.15
