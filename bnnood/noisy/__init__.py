"""Training on noisy labels: BUNDL and its rivals."""
