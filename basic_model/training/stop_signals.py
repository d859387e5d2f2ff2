"""Turning Ctrl-C and SIGTERM into a request to stop, so that a run is saved in a whole state."""

import signal
import threading
import time
from types import FrameType
from typing import Any, Self

ECHO_SECONDS = 0.5  # launchers pass on a signal that the terminal has already sent to the whole group


class ForcedStop(KeyboardInterrupt):
    """A second signal, which doesn't wait for the run to be saved. Its message says what the run was busy with."""

    def __init__(self, place: str, signal_number: int = signal.SIGINT) -> None:
        super().__init__(place)
        self.signal_number = signal_number


class StopRequest:
    """Call it to ask whether a signal has come. A second one raises ForcedStop at once."""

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

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if self.signal_number is None:
            self.signal_number, self._received_at = number, time.monotonic()
        elif time.monotonic() - self._received_at > ECHO_SECONDS:
            raise ForcedStop(place_of(frame), number)


def place_of(frame: FrameType | None) -> str:
    return f"It was in {frame.f_code.co_name}, at {frame.f_code.co_filename}, line {frame.f_lineno}." if frame else ""
