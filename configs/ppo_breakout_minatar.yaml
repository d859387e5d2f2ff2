# PPO plays MinAtar's Breakout, with the whole run in one compiled loop. It needs the extra jax.
env:
  name: gymnax/Breakout-MinAtar
  n_envs: 64
agent:
  algorithm: ppo
  activation: relu
  n_steps: 128
  n_epochs: 4
  batch_size: 1024
  learning_rate: 2e-3
  entropy_weight: 0.01
train:
  steps: 5e6
  log_every: 5e4
  save_every: 1e6
  eval_every: 1e6
  threads: 2
