# @package _global_
# workbench train +experiment=slalom
defaults:
  - override /dataset: slalom

name: slalom
max_seeds: 20

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      batch_size: 32,128,512
      optimizer: adam,sgd
      optimizer.lr: 0.003
      seed: range(5)
