"""The threads that take parts of large kernels. There is one set of them in a process. See `emit/threads.py`."""

import threading
from collections.abc import Callable
from functools import cache

from basic_model.execution.backends.native import machine
from basic_model.execution.backends.native.emit.module import with_entry
from basic_model.execution.backends.native.emit.threads import MAILBOX_BYTES, MOST_THREADS, serving
from basic_model.support.arrays import aligned_empty


def run_with_helpers(run: Callable[..., int], n_threads: int, arena: int, variables: object, _: None) -> int:
    """Call a library's `run` with helper threads. If another call has those, it does all the parts itself."""
    helpers = _helpers()
    if not helpers.lock.acquire(blocking=False):
        unserved = _Mailboxes()
        return run(arena, variables, unserved.address)
    try:
        helpers.wake(n_threads)
        return run(arena, variables, helpers.mailboxes.address)
    finally:
        helpers.lock.release()


class _Mailboxes:
    """The memory for one mailbox a thread. The first is the caller's, and goes unused."""

    def __init__(self) -> None:
        self._memory = aligned_empty(MOST_THREADS * MAILBOX_BYTES)
        self._memory.fill(0)
        self.address = self._memory.ctypes.data


class _Helpers:
    """The helper threads, which start when first needed. A caller takes `lock` while it uses the mailboxes."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.mailboxes = _Mailboxes()
        processor = machine.host()
        self._library = machine.Library(machine.machine_code(with_entry([serving(processor)], processor), processor))
        self._alarms: list[threading.Event] = []

    def wake(self, n_threads: int) -> None:
        while len(self._alarms) < n_threads - 1:
            self._alarms.append(threading.Event())
            number = len(self._alarms)
            threading.Thread(target=self._serve, args=(number,), name=f"native helper {number}", daemon=True).start()
        for alarm in self._alarms[: n_threads - 1]:
            if not alarm.is_set():
                alarm.set()

    def _serve(self, number: int) -> None:
        alarm = self._alarms[number - 1]
        while alarm.wait():
            self._library.run(self.mailboxes.address + number * MAILBOX_BYTES, number, None)
            alarm.clear()


@cache
def _helpers() -> _Helpers:
    return _Helpers()
