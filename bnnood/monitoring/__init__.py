"""Watching a stream of batches, with one chance of a false alarm for its whole life."""
