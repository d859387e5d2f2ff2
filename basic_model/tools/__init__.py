"""Looking at runs and checkpoints, and shipping a policy."""
