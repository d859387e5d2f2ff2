# PPO fetches a key and opens a door in MiniGrid. It needs `pip install minigrid`.
# The settings are RL Baselines3 Zoo's, but for the wrappers: its FlatObsWrapper also encodes the mission's text.
env:
  name: minigrid:MiniGrid-DoorKey-5x5-v0
  n_envs: 8
  wrappers: [minigrid.wrappers:ImgObsWrapper, FlattenObservation] # the view holds small codes, and not pixels
  normalize: true
agent:
  algorithm: ppo
  n_steps: 128
  batch_size: 64
  n_epochs: 10
  learning_rate: 2.5e-4
train:
  steps: 1e5
  save_every: 5e4
  eval_every: 5e4
  log_every: 4096
  threads: 1
