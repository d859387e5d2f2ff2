# SAC swings a pendulum up. The settings are those of RL Baselines3 Zoo.
env:
  name: Pendulum-v1
agent:
  algorithm: sac
  learning_rate: 1e-3
train:
  steps: 2e4
  save_every: 5000
  eval_every: 5000
