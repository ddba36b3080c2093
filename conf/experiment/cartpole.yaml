# @package _global_
# workbench train +experiment=cartpole
defaults:
  - override /dataset: cartpole

name: cartpole

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      batch_size: 32,64,256
      optimizer: adam,sgd,rmsprop
      seed: range(5)
