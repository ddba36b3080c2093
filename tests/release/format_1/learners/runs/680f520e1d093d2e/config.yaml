name: learners
output_dir: .
batch_size: 6
epochs: 2
seed: 0
steps_per_epoch: null
val_fraction: 0.1
device: cpu
dataset:
  name: words
  path: words.npz
  env: null
  observations: null
  actions: null
  action_kind: null
  allow_pickle: false
  top_fraction: 1.0
  max_episodes: null
  val_split: null
model:
  inputs: null
  head: deterministic
  modes: 5
  seq_len: null
  name: mlp
  hidden:
  - 3
  activation: tanh
eval:
  episodes: 10
  every: 0
  seed: 1000
fuse: true
rerun: false
workers: null
max_runs: 10000
objective: null
optimizer:
  name: adam
  lr: 0.001
  betas:
  - 0.9
  - 0.999
  eps: 1.0e-08
  weight_decay: 0.0
algo:
  name: bc
  loss: null
