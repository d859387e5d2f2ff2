# DQN swings a double pendulum up. The settings are those of RL Baselines3 Zoo.
env:
  name: Acrobot-v1
agent:
  algorithm: dqn
  learning_rate: 6.3e-4
  hidden: [256, 256]
  batch_size: 128
  buffer_size: 5e4
  learning_starts: 0
  n_steps: 4
  updates_per_step: 1
  target_every: 250
  final_exploration: 0.1
  exploration_fraction: 0.12
train:
  steps: 1e5
  eval_every: 1e4
  threads: 2
