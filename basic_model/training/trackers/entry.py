"""A run's entry in a tracker: what it is told, and what the run's folder keeps of it."""

import json
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol, Self

from basic_model.support.files import replace_text

# A row of the logs, with its `step`.
LoggedRow = Mapping[str, float]
# A run that a callback has ended counts as finished. One that is stopped waits to be resumed.
Status = Literal["finished", "stopped", "failed"]

_RECORD = "entry.json"


@dataclass(frozen=True)
class Subject:
    """The run that an entry is about. Its `settings` have dotted keys."""

    folder: Path
    settings: Mapping[str, object]

    @property
    def name(self) -> str:
        """The folder's name with its parent's, as the folder of a seed is often just a number."""
        return f"{self.folder.parent.name}/{self.folder.name}"


@dataclass(frozen=True)
class Ending:
    """How a start of the run has ended, and the path of its newest checkpoint."""

    status: Status
    step: int = 0
    checkpoint: str | None = None


class Entry(Protocol):
    """A run's entry in one tracker. Constructing it finds the one with that `identity`, or else makes it."""

    def __init__(self, subject: Subject, identity: str) -> None: ...

    def place(self) -> str:
        """Where the user finds it."""

    def add(self, rows: Sequence[LoggedRow]) -> None:
        """Add those that it lacks. A resumed run logs the steps after its checkpoint again."""

    def end(self, ending: Ending) -> None:
        """Say how the run has ended, and wait until the tracker has everything."""


@dataclass
class EntryRecord:
    """What the run's folder keeps for one tracker.

    Attributes:
        identity: It marks the entry. It is written before that is made, so that no kill can lead to a second one.
        finished_at: The step at which the entry was completed, if it has been.
    """

    identity: str = field(default_factory=lambda: uuid.uuid4().hex)
    finished_at: int | None = None

    @classmethod
    def read(cls, folder: Path) -> Self:
        """The record in a tracker's folder, or a new one."""
        try:
            stored = json.loads((folder / _RECORD).read_bytes())
            # The identity gets into a query and a file's pattern, and anyone may have written it.
            return cls(uuid.UUID(stored["identity"]).hex, stored["finished_at"])
        except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
            return cls()

    def write(self, folder: Path) -> None:
        replace_text(folder / _RECORD, json.dumps(vars(self)) + "\n")
