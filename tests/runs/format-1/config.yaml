preset: control
steps: 400
seed: 0
device: auto
max_hours: null
env:
  id: CartPole-v1
  count: 4
  build: null
  timeout_seconds: 60
  actions: all
  frame_skip: 1
  frame_size: 84
  grey: true
  frame_stack: 1
  tower:
    tower_seed: -1
    starting_floor: 0
    total_floors: 100
    dense_reward: true
    train_mode: true
    lighting_type: 1
    visual_theme: 1
    default_theme: 0
    use_ancient: true
    use_moorish: true
    use_industrial: true
    use_modern: true
    use_future: true
    agent_perspective: null
    allowed_rooms: 2
    allowed_modules: 2
    allowed_floors: 2
agent:
  encoder: nature
  hidden_units: 8
  layer_norm: true
  distributional: true
  atoms: 11
  value_min: -100.0
  value_max: 100.0
  n_step: 3
  double: true
  dueling: true
  noisy: true
  noise_sigma: 0.5
  gamma: 0.99
  clip_rewards: false
  epsilon_start: 1.0
  epsilon_end: 0.02
  epsilon_steps: 10000
learning:
  starts_at: 100
  batch_size: 16
  steps_per_update: 8.0
  target_every_updates: 50
  rate: 0.001
  rate_decay: 0.1
  rate_decay_steps: 100000
  adam_epsilon: 0.00015
  max_gradient_norm: 10
replay:
  capacity: 300
  prioritized: true
  priority_exponent: 0.5
  correction_start: 0.4
  correction_end: 1
  correction_steps: 100000
evaluation:
  every_steps: 5000
  validation_episodes: 2
  episodes: 3
  epsilon: 0.0
  max_episode_steps: 30
checkpoint:
  every_seconds: 60.0
log:
  every_seconds: 5.0
