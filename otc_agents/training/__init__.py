"""The training loop, its callbacks, and evaluation."""
