"""Reading recordings and their annotations, and writing events."""
