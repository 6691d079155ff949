"""The compiled loop, which serves formulas, with a lane for each run. Start at `batch`."""
