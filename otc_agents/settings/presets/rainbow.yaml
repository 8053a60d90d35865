# All six components, with the values of Hessel et al. (2018). Those are the schema's defaults.
# It plays the practice tower until you set env.id.
agent:
  distributional: true
  n_step: 3
  double: true
  dueling: true
  noisy: true
replay:
  prioritized: true
