# PPO runs a cheetah. It needs the extra mujoco. The settings are those of RL Baselines3 Zoo, rounded.
env:
  name: HalfCheetah-v5
  normalize: true
agent:
  algorithm: ppo
  hidden: [256, 256]
  activation: relu
  initializer: uniform
  log_std: -2
  n_steps: 512
  n_epochs: 20
  gamma: 0.98
  gae_lambda: 0.92
  learning_rate: 2e-5
  clip_range: 0.1
  clip_norm: 0.8
  value_weight: 0.58
  entropy_weight: 4e-4
train:
  steps: 1e6
  save_every: 1e5
  eval_every: 1e5
  log_every: 1e4
  threads: 1
