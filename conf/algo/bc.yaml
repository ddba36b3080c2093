name: bc
loss: null
