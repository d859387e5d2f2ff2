# SAC runs a cheetah. It needs the extra mujoco.
env:
  name: HalfCheetah-v5
agent:
  algorithm: sac
  learning_starts: 1e4
train:
  steps: 1e6
  save_every: 5e4
  eval_every: 5e4
