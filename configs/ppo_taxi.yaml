# PPO drives a taxi, and never tries a move that its action mask forbids.
env:
  name: Taxi-v4
  n_envs: 16
agent:
  algorithm: ppo
  n_steps: 128
  batch_size: 256
  n_epochs: 8
  learning_rate: 3e-3
  lr_decay: linear
  entropy_weight: 0.02
train:
  steps: 5e5
  save_every: 1e5
  eval_every: 1e5
  log_every: 1e4
  threads: 1
