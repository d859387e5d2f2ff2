env:
  name: Pendulum-v1
agent:
  algorithm: ddpg.py:DDPG
  learning_rate: 2e-3
  gamma: 0.98
  hidden: [64, 64]
  batch_size: 64
  n_steps: 50
train:
  steps: 1e4
  eval_every: 2000
  threads: 1
