"""Ending a command on a signal that the run doesn't act on: as it starts, or when it is stuck in a simulator."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

from basic_model.support.signals import STOP_SIGNALS, WARNING_SIGNALS
from basic_model.training.stop_signals import ReceivedSignals, place_of

_SECONDS_TO_UNWIND = 10


@contextmanager
def ending_on_signals() -> Iterator[None]:
    """End the process on a signal that comes before or after training, and some seconds after any second signal."""
    # Only the main thread may handle signals.
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    # Python writes each signal's number to the sender at once, whatever its main thread is doing.
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    earlier = signal.set_wakeup_fd(sender.fileno(), warn_on_full_buffer=False)
    has_ended = threading.Event()
    threading.Thread(target=_watch, args=[receiver, has_ended], daemon=True).start()
    handlers = {number: signal.signal(number, _exit) for number in (signal.SIGTERM, *WARNING_SIGNALS)}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)
        has_ended.set()
        signal.set_wakeup_fd(earlier)
        sender.close()


def _exit(number: int, _: object) -> None:
    """End the process at once, with nothing to save. An exception could be lost in a finalizer or an import."""
    os._exit(128 + number)


def _watch(receiver: socket.socket, has_ended: threading.Event) -> None:
    """Read the signals' numbers, and end the process if it hasn't ended by itself soon after a second one."""
    signals = ReceivedSignals()
    with closing(receiver):
        while received := receiver.recv(1):
            is_second_signal = received[0] in STOP_SIGNALS and signals.is_second(received[0])
            if is_second_signal and not has_ended.wait(_SECONDS_TO_UNWIND):
                place = place_of(sys._current_frames().get(threading.main_thread().ident or 0))  # noqa: SLF001
                print(f"Stopped by force. {place} Checkpoints from before are kept.", file=sys.stderr, flush=True)
                os._exit(128 + received[0])
