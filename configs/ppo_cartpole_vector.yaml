# ppo_cartpole on Gymnasium's own vector environment, which steps all copies in one NumPy call.
extends: ppo_cartpole
env:
  vectorized: true
