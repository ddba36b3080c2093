name: ${.factory}
factory: ???  # module:function, called as function(obs_dim, outputs)
seq_len: null  # set it for a network that takes [batch, steps, obs_dim]
