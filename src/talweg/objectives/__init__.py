"""What can be minimised: callables, typed formulas and the built-in test functions."""
