# PPO learns tic-tac-toe by self-play, and is scored against random moves. It needs the extra `games`.
env:
  name: classic/tictactoe-v3
  n_envs: 32
  opponents: past
agent:
  algorithm: ppo
  hidden: [128, 128]
  activation: relu
  n_steps: 64
  batch_size: 256
  n_epochs: 6
  learning_rate: 3e-3
  lr_decay: linear
  entropy_weight: 0.1
train:
  steps: 2e5
  save_every: 1e5
  eval_every: 5e4
  eval_episodes: 200
  log_every: 1e4
  threads: 1
