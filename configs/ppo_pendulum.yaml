# PPO swings a pendulum up, with continuous actions. The settings are those of RL Baselines3 Zoo, without gSDE.
env:
  name: Pendulum-v1
  n_envs: 4
agent:
  algorithm: ppo
  n_steps: 1024
  gamma: 0.9
  learning_rate: 1e-3
train:
  steps: 1e5
  threads: 1
