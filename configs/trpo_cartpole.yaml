# TRPO balances CartPole. The settings are RL Baselines3 Zoo's, but for half the trust region,
# without which a solved policy is sometimes lost again before the end.
env:
  name: CartPole-v1
  n_envs: 2
agent:
  algorithm: trpo
  n_steps: 512
  max_kl: 0.005
  cg_damping: 1e-3
  gae_lambda: 0.98
  n_epochs: 20
  batch_size: 512
train:
  steps: 1e5
  threads: 1
