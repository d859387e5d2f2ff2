"""The error for input that the user can put right, and the wording that such errors share."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the cause and the fix; the command prints it without a traceback."""


def suggest(word: object, valid: Iterable[str]) -> str:
    """A sentence that names the valid word nearest to `word`, or all of them when none is near."""
    names = sorted(valid)
    by_lower_case = {name.lower(): name for name in names}
    nearest = difflib.get_close_matches(str(word).lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."
