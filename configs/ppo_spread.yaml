# Three agents with one policy cover three landmarks, in a PettingZoo game. It needs the extra `games`.
env:
  name: mpe2.simple_spread_v4:parallel_env
  n_envs: 8
  normalize: true
agent:
  algorithm: ppo
  n_steps: 100
  batch_size: 400
  n_epochs: 10
  gamma: 0.9
  learning_rate: 2e-3
  lr_decay: linear
  entropy_weight: 0.01
train:
  steps: 3e5
  save_every: 1e5
  eval_every: 1e5
  log_every: 1e4
  threads: 1
