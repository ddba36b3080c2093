# @package _global_
# workbench train +experiment=pusht_pixels dataset.path=pusht_cchi_v7_replay.zarr
# It needs the zarr and pusht extras. docs/pusht.md says what this reaches.
defaults:
  - override /dataset: file
  - override /optimizer: adamw

name: pusht_pixels
batch_size: 64
epochs: 120
val_fraction: 0

dataset:
  env: gym_pusht:gym_pusht/PushT-v0
  env_kwargs: {obs_type: pixels_agent_pos}
  observations: {pixels: img, agent_pos: "state[0:2]"}

model:
  hidden: [256, 256, 256]
  activation: relu
  head: flow
  chunk: 8
  stride: 2
  execute: 4
  shift: 3

optimizer:
  lr: 2.0e-3
  schedule: cosine
  warmup: 0.01
  weight_decay: 0.05

eval:
  episodes: 50

objective: max_reward_mean
