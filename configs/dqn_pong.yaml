# DQN plays Pong from pixels. It needs the extra atari. The settings are those of RL Baselines3 Zoo for Atari.
env:
  name: PongNoFrameskip-v4
  atari: true
agent:
  algorithm: dqn
  network: nature
  hidden: []
  buffer_size: 1e5
  learning_starts: 1e5
  target_every: 1000
  final_exploration: 0.01
train:
  steps: 1e7
  save_every: 1e5
  eval_every: 5e5
  log_every: 1e4
