name: rmsprop
lr: 1.0e-3
alpha: 0.99
eps: 1.0e-8
momentum: 0.0
weight_decay: 0.0
