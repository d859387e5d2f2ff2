env:
  name: point_mass.py:PointMass
  n_envs: 64
  log_info: [arrived]
agent:
  algorithm: ppo
  n_steps: 32
  batch_size: 512
  n_epochs: 4
  learning_rate: 3e-3
train:
  steps: 2e5
  log_every: 2e4
  eval_every: 1e5
  threads: 1
