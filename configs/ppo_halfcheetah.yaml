# PPO runs a cheetah. It needs the extra mujoco. The network and the loss weights are those of RL Baselines3 Zoo.
# Our rollouts are longer, with fewer and larger updates, which scores higher.
env:
  name: HalfCheetah-v5
  n_envs: 8
  normalize: true
agent:
  algorithm: ppo
  hidden: [256, 256]
  activation: relu
  initializer: uniform
  log_std: -2
  n_steps: 256
  batch_size: 128
  n_epochs: 10
  gamma: 0.98
  gae_lambda: 0.92
  learning_rate: 1.5e-4
  lr_decay: linear
  clip_range: 0.2
  clip_norm: 0.8
  value_weight: 0.58
  entropy_weight: 4e-4
train:
  steps: 1e6
  save_every: 1e5
  eval_every: 1e5
  log_every: 1e4
  threads: 1
