env:
  name: CartPole-v1
  n_envs: 8
agent:
  algorithm: reinforce.py:Reinforce
  learning_rate: 3e-3
train:
  steps: 6e4
