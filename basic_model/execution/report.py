"""The table that `BASIC_MODEL_EXPLAIN=1` prints at exit: for each call, its back end, why, and its count and time."""

import atexit
import os
import sys
from collections import Counter, defaultdict

from basic_model.execution.computation import Computation
from basic_model.execution.plan import Glue, PlainRun, Plan, plans_of
from basic_model.support.switches import EXPLAIN

IS_WANTED = bool(os.environ.get(EXPLAIN))

_MOST_NAMES = 3
_counts: Counter[tuple[str, str]] = Counter()
_seconds: dict[tuple[str, str], float] = defaultdict(float)


def title_of(computation: Computation) -> str:
    """A computation's name in the table: its kind, and the names of its first results."""
    kind = "function" if isinstance(computation, Plan) else "loop or program"
    if isinstance(computation, PlainRun):
        kind = "Session.run"
    plans = [plan for plan in plans_of(computation) if not isinstance(plan, Glue)]
    names = [result.name for plan in plans for result in [*plan.updates, *plan.outputs]]
    more = ", ..." if len(names) > _MOST_NAMES else ""
    return f"{kind}({', '.join(names[:_MOST_NAMES])}{more})"


def note(title: str, choice: str, seconds: float) -> None:
    _counts[title, choice] += 1
    _seconds[title, choice] += seconds


def _print_table() -> None:
    print("seconds     calls  call: back end (the first call's time includes compiling)", file=sys.stderr)
    for (title, choice), seconds in sorted(_seconds.items(), key=lambda item: -item[1]):
        print(f"{seconds:7.3f} {_counts[title, choice]:9}  {title}: {choice}", file=sys.stderr)


if IS_WANTED:
    atexit.register(_print_table)
