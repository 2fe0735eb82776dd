"""Detector files, of every released version."""
