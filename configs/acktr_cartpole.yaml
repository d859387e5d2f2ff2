# ACKTR balances CartPole. The settings are RL Baselines Zoo's, but for an entropy weight of 0.01 where it has 0,
# and for K-FAC, which there has a momentum of 0.9, starts with SGD and inverts at every update.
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
