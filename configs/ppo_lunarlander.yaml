# PPO lands a lunar module. It needs the extra box2d. The settings are those of RL Baselines3 Zoo.
env:
  name: LunarLander-v3
  n_envs: 16
agent:
  algorithm: ppo
  n_steps: 1024
  n_epochs: 4
  gamma: 0.999
  gae_lambda: 0.98
  entropy_weight: 0.01
train:
  steps: 1e6
  save_every: 1e5
  eval_every: 1e5
  log_every: 1e4
  threads: 1
