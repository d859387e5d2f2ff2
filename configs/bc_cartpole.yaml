# Behaviour cloning of a CartPole expert. Record one first: basic-model eval RUN --dataset cartpole/expert-v0
env:
  name: CartPole-v1
  n_envs: 10
agent:
  algorithm: bc
train:
  dataset: cartpole/expert-v0
  steps: 1e5
  log_every: 1e4
  eval_every: 5e4
  threads: 1
