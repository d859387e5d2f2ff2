"""Helpers that know nothing of `Model`."""
