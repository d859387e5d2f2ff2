"""A run: its config, folder and logs, the loop, collectors and evaluation."""
