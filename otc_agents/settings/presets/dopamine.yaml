# The agent of Unity's 2019 guide: Dopamine's Rainbow, which has three of the six components.
# It plays the practice tower until you set env.id=ObstacleTower-v0.
steps: 50_000_000 # 200 iterations of 250,000
env:
  count: 1
  actions: all
  frame_skip: 1
  grey: true
  frame_stack: 4
agent:
  encoder: nature_padded
  atoms: 51
  value_min: -10
  value_max: 10
  n_step: 3
  gamma: 0.99
  double: false
  dueling: false
  noisy: false
  epsilon_start: 1
  epsilon_end: 0.01
  epsilon_steps: 250_000
learning:
  starts_at: 20_000
  batch_size: 32
  steps_per_update: 4
  target_every_updates: 2000 # 8,000 steps
  rate: 6.25e-5
  adam_epsilon: 1.5e-4
  max_gradient_norm: null
replay:
  capacity: 1_000_000
  priority_exponent: 0.5
  correction_start: 0.5
  correction_end: 0.5
evaluation:
  every_steps: 250_000
  epsilon: 0.001
