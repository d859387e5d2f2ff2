# PPO swings a double pendulum up. The settings are those of RL Baselines3 Zoo.
env:
  name: Acrobot-v1
  n_envs: 16
  normalize: true
agent:
  algorithm: ppo
  n_steps: 256
  n_epochs: 4
  gae_lambda: 0.94
train:
  steps: 1e6
  save_every: 1e5
  eval_every: 1e5
  log_every: 1e4
  threads: 1
