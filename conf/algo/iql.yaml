# @package _global_
batch_size: 256
algo:
  name: iql
  discount: 0.99
  tau: 0.005
  expectile: 0.7
  beta: 3.0
  max_weight: 100.0
  scale_rewards: false
  cosine_decay: false
