path: pendulum
