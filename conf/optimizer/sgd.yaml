name: sgd
lr: 1.0e-2
momentum: 0.9
weight_decay: 0.0
