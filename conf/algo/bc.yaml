name: bc
loss: null
class_weight: null
