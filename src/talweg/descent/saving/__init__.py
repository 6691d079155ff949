"""Checkpoints: the file, and when a run writes it."""
