"""Turning Ctrl-C and SIGTERM into a request to stop, so that a run is saved in a whole state."""

import signal
import threading
import time
from typing import Any, Self

_ECHO_SECONDS = 0.5  # launchers pass on a signal that the terminal has already sent to the whole group


class StopRequest:
    """Call it to ask whether a signal has come. A second Ctrl-C raises KeyboardInterrupt at once."""

    def __init__(self) -> None:
        self.signal_number: int | None = None
        self._received_at = 0.0
        self._earlier_handlers: dict[int, Any] = {}

    def __call__(self) -> bool:
        return self.signal_number is not None

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # no other may handle signals
            for number in signal.SIGINT, signal.SIGTERM:
                self._earlier_handlers[number] = signal.signal(number, self._receive)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._earlier_handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _receive(self, number: int, _: object) -> None:
        if self.signal_number is None:
            self.signal_number, self._received_at = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._received_at > _ECHO_SECONDS:
            raise KeyboardInterrupt
