"""How many CPUs and how much memory this process may use. In a container that is less than the machine has."""

import functools
import math
import os
import sys
from contextlib import suppress
from pathlib import Path

import psutil

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_CONTAINER_QUOTAS = (
    ["/sys/fs/cgroup/cpu.max"],
    [f"/sys/fs/cgroup/cpu/cpu.cfs_{name}_us" for name in ("quota", "period")],
)


def usable_cpus() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in _CONTAINER_QUOTAS:
        # There is no container, or it says `max`.
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join(Path(file).read_text() for file in files).split())
            if quota > 0:
                count = min(count, math.ceil(quota / period))
    return count


@functools.cache
def _memory_limit() -> int:
    """In bytes: the least of the machine's memory, the container's and this process's limit, with the swap space."""
    limits = [psutil.virtual_memory().total]
    for file in _CONTAINER_LIMITS:
        # There is no container, or it says `max`.
        with suppress(OSError, ValueError):
            limits.append(int(Path(file).read_text()))
    limit = min(limits) + psutil.swap_memory().total
    address_space = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if sys.platform == "linux" else -1
    return limit if address_space < 0 else min(limit, address_space)


def too_large(what: str, size: float) -> str | None:
    """A sentence that says that `what` is too large for the memory, or None if its `size` in bytes fits."""
    if size <= _memory_limit():
        return None
    return f"{what} would take {size / 1e9:,.3g} GB, and there are {_memory_limit() / 1e9:,.3g} GB of memory."
