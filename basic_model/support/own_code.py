"""Telling this package's code from the user's."""


def is_ours(item: object) -> bool:
    """For a class, an instance or a function. A user's subclass of one of ours is the user's."""
    return str(getattr(item, "__module__", "")).startswith("basic_model.")
