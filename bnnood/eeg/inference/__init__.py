"""From a trained network to probabilities, unfamiliar stretches and doubted labels."""
