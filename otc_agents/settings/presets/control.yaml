# Flat-vector tasks, such as Gymnasium's CartPole-v1 and Acrobot-v1.
steps: 100_000
env:
  id: CartPole-v1
  count: 8
  frame_stack: 1
agent:
  hidden_units: 128
  layer_norm: true
  atoms: 101
  value_min: -100
  value_max: 100
  clip_rewards: false
  noise_sigma: 0.1
  epsilon_start: 1
  epsilon_end: 0.05
  epsilon_steps: 10_000
learning:
  starts_at: 1000
  batch_size: 128
  steps_per_update: 8
  target_every_updates: 50
  rate: 1e-3
  adam_epsilon: 1e-5
  rate_decay: 0.1
  rate_decay_steps: 100_000
replay:
  capacity: 100_000
  correction_steps: 100_000
evaluation:
  every_steps: 10_000
  validation_episodes: 64
  epsilon: 0
checkpoint:
  every_seconds: 60
log:
  every_seconds: 5
