"""Loading and saving arguments as YAML."""

from pathlib import Path
from typing import Any

from basic_model.configuration.yaml_reader import read_mapping
from basic_model.configuration.yaml_writer import save_args
from basic_model.support.files import StrPath

__all__ = ["load_args", "save_args"]


def load_args(filename: StrPath = "args.yaml") -> dict[str, Any]:
    """The mapping in a YAML file. A fault in it raises an InputError with the file, line and cause."""
    return read_mapping(Path(filename))[0]
