"""The loops: Optimizer, minimize and sweep, with their step size, stopping and checkpoints."""
