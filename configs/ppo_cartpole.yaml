# PPO balances CartPole for the full 500 steps. The settings are those of RL Baselines3 Zoo.
env:
  name: CartPole-v1
  n_envs: 8
agent:
  algorithm: ppo
  n_steps: 32
  batch_size: 256
  n_epochs: 20
  gamma: 0.98
  gae_lambda: 0.8
  learning_rate: 1e-3
  lr_decay: linear
  clip_range: 0.2
  clip_decay: linear
train:
  steps: 1e5
  log_every: 2048
  save_every: 5e4
  threads: 1
