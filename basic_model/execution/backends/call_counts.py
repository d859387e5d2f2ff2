"""How often a session has had each call, which decides when one is worth compiling.

Compiled code rounds differently from TensorFlow's kernels. So checkpoints hold these counts, and a run that is resumed
changes over at the same call as one that was never stopped.
"""

import hashlib
from collections.abc import Iterable

import tensorflow.compat.v1 as tf

# The attribute of a session that has its counts. Each call looks there, so that must be quick.
COUNTS = "call_counts"
# The count of a call that has come often enough to be compiled.
FREQUENT = -1
# A name with this suffix counts the sets of shapes that a call is compiled for, and not its calls.
SHAPES = " shapes"
_MOST_COUNTED = 1024


def counts_of(session: tf.Session) -> dict[str, int]:
    return session.__dict__.setdefault(COUNTS, {})


def restore_counts(session: tf.Session, counts: dict[str, int]) -> None:
    session.__dict__[COUNTS] = dict(counts)


def name_for(parts: Iterable[object]) -> str:
    """A short name for a call, which is the same in each process."""
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()[:12]


def count_call(session: tf.Session, name: str) -> int:
    """Count one more call, and return its count. A full table is pruned instead, and the result is then 0."""
    counts = counts_of(session)
    if name not in counts and len(counts) >= _MOST_COUNTED:
        counts = {key: count for key, count in list(counts.items()) if count == FREQUENT or key.endswith(SHAPES)}
        restore_counts(session, counts if len(counts) < _MOST_COUNTED // 2 else {})
        return 0
    count = counts.get(name, 0)
    if count != FREQUENT:
        count = counts[name] = count + 1
    return count
