name: mlp
hidden: [64, 64]
activation: tanh
dropout: 0.0
layer_norm: false
