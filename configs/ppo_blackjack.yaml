# PPO plays Blackjack, whose observation is a Tuple. Even perfect play loses a little.
env:
  name: Blackjack-v1
  n_envs: 16
agent:
  algorithm: ppo
  n_steps: 128
  batch_size: 512
  n_epochs: 4
  gamma: 1
  learning_rate: 1e-3
  lr_decay: linear
  entropy_weight: 0.01
train:
  steps: 2e5
  save_every: 1e5
  eval_every: 1e5
  eval_episodes: 1000
  log_every: 1e4
  threads: 1
