# @package _global_
batch_size: 256
algo:
  name: td3bc
  discount: 0.99
  tau: 0.005
  alpha: 2.5
  policy_noise: 0.2
  noise_clip: 0.5
  policy_delay: 2
