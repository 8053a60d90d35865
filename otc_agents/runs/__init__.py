"""A run is one folder, the same on disk and in a bucket."""

FORMAT = 1  # of summary.json, checkpoints and model files
