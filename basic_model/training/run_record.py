"""`run.json`: the code, libraries and environment variables that a run last trained with."""

import dataclasses
import json
import platform
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Self

from basic_model.configuration import importing, local_modules
from basic_model.storage import migrations
from basic_model.support.files import replace_text

RECORD = "run.json"
_LIBRARIES = ("basic-model", "tensorflow", "gymnasium", "numpy")


@dataclass
class SourceFile:
    """One of the user's files, with its hash and those of the modules that it imports from its folder."""

    path: str
    sha256: str
    neighbours: dict[str, str] = field(default_factory=dict)


@dataclass
class RunRecord:
    """The content of `run.json`.

    Attributes:
        format: The version of what the run has stored.
        is_fingerprinted: Whether training left a fingerprint, by which its user's computer knows the run as its own.
        expands_variables: Whether `${NAME}` in its config stands for an environment variable.
        versions: Those of Python and of the libraries.
        code: The user's files, by the dotted key of the setting that names each.
        working_directory: Where it was trained. Those files may import from there, and read relative paths.
        fixed_variables: The variables behind the numbers and choices of settings that can't change, so that the run
            opens without them. Text may be secret, and isn't here.
        adjustable_variables: The same for the settings that can.
        neutral_settings: The agent's settings that don't affect learning, so that they are known without its code.
        given_settings: The dotted keys of the settings that the user's config has set, as `config.yaml` has them all.
    """

    format: int = migrations.FORMAT_VERSION
    is_fingerprinted: bool = True
    expands_variables: bool = True
    versions: dict[str, str] = field(default_factory=dict)
    code: dict[str, SourceFile] = field(default_factory=dict)
    working_directory: str | None = None
    fixed_variables: dict[str, str] = field(default_factory=dict)
    adjustable_variables: dict[str, str] = field(default_factory=dict)
    neutral_settings: list[str] = field(default_factory=list)
    given_settings: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read a run's record. A run without a readable one still opens, so that gives an empty record."""
        try:
            data = migrations.run_record(json.loads((folder / RECORD).read_bytes()))
            code = {
                key: SourceFile(str(entry["path"]), entry["sha256"], dict(entry.get("neighbours", {})))
                for key, entry in data.get("code", {}).items()
            }
            origin = data.get("working_directory")
            return cls(
                format=int(data["format"]),
                is_fingerprinted=bool(data["is_fingerprinted"]),
                expands_variables=bool(data["expands_variables"]),
                versions=_texts(data.get("versions", {})),
                code=code,
                working_directory=str(origin) if origin else None,
                fixed_variables=_texts(data.get("fixed_variables", {})),
                adjustable_variables=_texts(data.get("adjustable_variables", {})),
                neutral_settings=[str(name) for name in data.get("neutral_settings", [])],
                given_settings=[str(key) for key in data.get("given_settings", [])],
            )
        except (OSError, ValueError, TypeError, KeyError, AttributeError):
            return cls()

    def warn_if_changed(self, key: str, path: Path) -> None:
        """Point out a change in the file that the setting `key` names, or in a module that it imports."""
        recorded = self.code.get(key)
        if recorded is None:
            return
        hashes = {file: recorded.neighbours.get(name) for name, file in local_modules.imported_by(path).items()}
        for file, old in {path: recorded.sha256, **hashes}.items():
            if old not in (None, importing.file_hash(file)):
                message = f"The code of {key} in {file} has changed since this run last trained."
                warnings.warn(message, stacklevel=1)

    def write(self, folder: Path) -> None:
        replace_text(folder / RECORD, json.dumps(dataclasses.asdict(self), indent=1) + "\n")


def current_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _texts(values: dict[str, object]) -> dict[str, str]:
    return {name: str(value) for name, value in values.items()}
