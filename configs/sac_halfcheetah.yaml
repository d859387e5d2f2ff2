# SAC runs a cheetah. It needs the extra mujoco. The settings are those of RL Baselines3 Zoo, but with half as many
# updates at a higher learning rate.
env:
  name: HalfCheetah-v5
agent:
  algorithm: sac
  learning_rate: 1e-3
  learning_starts: 1e4
  n_steps: 2
  updates_per_step: 0.5
train:
  steps: 1e6
  save_every: 5e4
  eval_every: 5e4
  log_every: 1e4
