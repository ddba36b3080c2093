path: cartpole
