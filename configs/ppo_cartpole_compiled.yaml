# ppo_cartpole on Gymnax's CartPole, so that the whole run is one compiled loop. It needs the extra jax.
extends: ppo_cartpole
env:
  name: gymnax/CartPole-v1
train:
  log_every: 8192
