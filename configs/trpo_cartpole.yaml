# TRPO balances CartPole. The settings are those of RL Baselines3 Zoo.
env:
  name: CartPole-v1
  n_envs: 2
agent:
  algorithm: trpo
  n_steps: 512
  cg_damping: 1e-3
  gae_lambda: 0.98
  n_epochs: 20
  batch_size: 512
train:
  steps: 1e5
  threads: 1
