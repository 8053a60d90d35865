# The practice tower on a laptop's CPU, in minutes: all six components, on a small network and small frames.
steps: 180_000
env:
  count: 32
  actions: six
  frame_skip: 2
  frame_size: 42
  grey: false
  frame_stack: 1
agent:
  encoder: small
  hidden_units: 128
  layer_norm: true
  value_min: -3 # a tower pays nothing below zero, but other games do
  value_max: 3
  n_step: 5
  gamma: 0.95
  noise_sigma: 0.25
  epsilon_start: 1
  epsilon_end: 0.02
  epsilon_steps: 30_000
learning:
  starts_at: 4000
  batch_size: 128
  steps_per_update: 32
  target_every_updates: 50
  rate: 5e-4
  adam_epsilon: 3e-5
replay:
  capacity: 80_000
evaluation:
  every_steps: 45_000
  validation_episodes: 32
  epsilon: 0.01
checkpoint:
  every_seconds: 60
log:
  every_seconds: 5
