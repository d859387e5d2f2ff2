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
  gae_lambda: 0.5
  # Both sides must keep trying poor openings, or the policy never learns to answer them.
  entropy_weight: 0.6
train:
  steps: 4e5
  save_every: 1e5
  eval_every: 1e5
  eval_episodes: 200
  log_every: 1e4
  threads: 1
