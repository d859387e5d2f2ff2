"""What a Python process under the runner does first."""
