"""Running notebooks in batch."""
