# TRPO balances CartPole. The settings start from RL Baselines3 Zoo's, with which a solved policy is often lost again:
# once every episode scores 500 the advantages are mostly noise, and each step still fills the trust region.
# So the trust region shrinks, the rollouts are twice as long, and `gamma` sees the slow drift of the cart.
env:
  name: CartPole-v1
  n_envs: 2
agent:
  algorithm: trpo
  n_steps: 1024
  gamma: 0.995
  kl_decay: linear
  cg_damping: 1e-3
  gae_lambda: 0.98
  n_epochs: 20
  batch_size: 256
train:
  steps: 1e5
  threads: 1
