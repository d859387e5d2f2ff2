# PPO runs a cheetah. It needs the extra mujoco.
env:
  name: HalfCheetah-v5
  normalize: true
agent:
  algorithm: ppo
  lr_decay: linear
train:
  steps: 1e6
  save_every: 1e5
  eval_every: 1e5
  log_every: 1e4
  threads: 1
