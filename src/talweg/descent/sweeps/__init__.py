"""Many runs: who does them, and the minima that they find. Start at `runs`."""
