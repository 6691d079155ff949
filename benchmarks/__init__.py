"""Benchmarks beside the fastest peers. `python -m benchmarks` runs them all."""
