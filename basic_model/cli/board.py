"""Open TensorBoard on some runs, for this machine only."""

import argparse
import signal
import time
from contextlib import suppress

import basic_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_dirs", nargs="+", metavar="DIR", help="a run, or a folder of runs")
    parser.add_argument("--port", type=int, help="default: 6006, or a free one")


def run(options: argparse.Namespace) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), basic_model.board(*options.run_dirs, port=options.port) as address:
        print(f"TensorBoard is at {address} until you press Ctrl-C.", flush=True)
        while True:
            time.sleep(60)
