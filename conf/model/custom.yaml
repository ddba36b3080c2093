name: ${.factory}
factory: ???  # module:function, called as function(obs_dim, outputs)
