"""`score.json`, in which a sweep leaves each trial's outcome for `compare`."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from basic_model.support.files import replace_text

_FILE = "score.json"


@dataclass(frozen=True)
class TrialScore:
    """The score of the checkpoint of `step`, or else why the trial failed there."""

    step: int
    score: float | None = None
    error: str | None = None
    is_pruned: bool = False

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """A trial's outcome. None for a run that isn't a sweep's, and if the file is damaged."""
        path = folder / _FILE
        if not path.is_file():
            return None
        try:
            data = json.loads(path.read_bytes())
            if data["score"] is None:
                return cls(int(data["step"]), error=str(data["error"]))
            return cls(int(data["step"]), float(data["score"]), is_pruned=bool(data["is_pruned"]))
        except (OSError, ValueError, TypeError, KeyError, OverflowError):
            return None

    def write(self, folder: Path) -> None:
        replace_text(folder / _FILE, json.dumps(asdict(self), indent=1) + "\n")
