# DQN balances CartPole. The settings are RL Baselines3 Zoo's, but for a falling learning rate and 5-step returns,
# without which the policy is often lost again before the end. Its target interval of 10 also gives one copy a rollout.
env:
  name: CartPole-v1
agent:
  algorithm: dqn
  learning_rate: 2.3e-3
  lr_decay: linear
  return_steps: 5
  hidden: [256, 256]
  batch_size: 64
  buffer_size: 1e5
  learning_starts: 1000
  n_steps: 256
  updates_per_step: 0.5
  target_every: 256
  final_exploration: 0.04
  exploration_fraction: 0.16
train:
  steps: 5e4
  eval_every: 5000
  threads: 2
