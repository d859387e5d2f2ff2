# TD3 swings a pendulum up. The settings are those of RL Baselines3 Zoo.
env:
  name: Pendulum-v1
agent:
  algorithm: td3
  gamma: 0.98
  buffer_size: 2e5
  learning_starts: 1e4
train:
  steps: 2e4
  save_every: 5000
  eval_every: 5000
