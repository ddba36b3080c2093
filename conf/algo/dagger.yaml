name: dagger
expert: ???  # module:function, a built-in expert's name, or a run's folder
episodes: 2
loss: null
class_weight: null
