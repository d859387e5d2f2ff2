"""The errors that the user can put right, and the wording that they share."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NoReturn


class InputError(ValueError):
    """Bad input. The message names the cause and the fix; the command prints it without a traceback."""


class SaveError(OSError):
    """A checkpoint, a log or another result couldn't be written. What was there before is as it was."""

    def __str__(self) -> str:
        return self.strerror or super().__str__()


class TrainingError(RuntimeError):
    """Numbers have stopped being finite, or an environment or a worker fails. The checkpoints from before are kept."""


class OutOfTimeError(TimeoutError):
    """`train.time_limit` has stopped a sweep or one of its trials, which can go on later."""


@contextmanager
def not_exiting() -> Iterator[None]:
    """Turn an environment's `sys.exit` into an error. The process would end, perhaps with a finished run's status."""
    try:
        yield
    except SystemExit as stop:
        refuse_exit(stop)


def refuse_exit(stop: SystemExit) -> NoReturn:
    raise TrainingError(f"The environment called sys.exit({stop.code!r:.200}).") from stop


def suggest(word: object, valid: Iterable[str]) -> str:
    """A sentence that names the valid word nearest to `word`, or all of them when none is near."""
    names = sorted(valid)
    by_lower_case = {name.lower(): name for name in names}
    initials = [name for name in by_lower_case if "_" in name and word == "".join(part[:1] for part in name.split("_"))]
    # Initials come first, so that `lr` is `learning_rate`.
    nearest = initials or difflib.get_close_matches(str(word).lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."
