"""What several test files share. `envs` and `agents` also serve as the code of a user."""
