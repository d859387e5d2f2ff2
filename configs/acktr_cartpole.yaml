# ACKTR balances CartPole. The settings are those of RL Baselines Zoo.
env:
  name: CartPole-v1
  n_envs: 8
agent:
  algorithm: acktr
  lr_decay: linear
train:
  steps: 1e6
  save_every: 1e5
  eval_every: 1e5
  log_every: 1e4
  threads: 1
