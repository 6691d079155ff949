"""The Python loop, which serves callables, callbacks, batches and checkpoints. Start at `run`."""
