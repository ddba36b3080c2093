name: gru
hidden: [64, 64]  # the recurrent layer, then plain ones
activation: tanh
seq_len: 8
dropout: 0.0
layer_norm: false
