"""The commands of the repository. They are not part of the distribution."""
