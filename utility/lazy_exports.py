"""Package exports that are imported on first use. TensorFlow takes seconds to load, and `--help` must not wait."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any


def lazy_exports(names_by_module: Mapping[str, Sequence[str]]) -> tuple[list[str], Callable[[str], Any]]:
    """A package's `__all__` and `__getattr__`."""
    homes = {name: module for module, names in names_by_module.items() for name in names}

    def get(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"The package has no attribute {name!r}")
        module = importlib.import_module(homes[name])
        return getattr(module, name, module) if homes[name].endswith(f".{name}") else getattr(module, name)

    return sorted(homes), get
