# PPO learns Connect Four by self-play, and is scored against random moves. It needs the extra `games`.
env:
  name: classic/connect_four-v3
  n_envs: 32
  opponents: past
agent:
  algorithm: ppo
  hidden: [256, 256]
  activation: relu
  n_steps: 128
  batch_size: 512
  n_epochs: 4
  gamma: 0.9
  learning_rate: 2e-3
  lr_decay: linear
  # With less, self-play narrows to a few lines of play, and the policy forgets how to beat other ones.
  entropy_weight: 0.2
train:
  steps: 4e5
  save_every: 2e5
  eval_every: 1e5
  eval_episodes: 200
  log_every: 2e4
  threads: 1
