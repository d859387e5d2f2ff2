"""Kills a process that does nothing but save, at random moments, and loads what it left each time."""

import argparse
import contextlib
import io
import multiprocessing
import random
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

from scripts.benchmarks.stateful_model import Filled

MEGABYTES = 2
LONGEST_WAIT = 0.15  # seconds; several saves


def load_then_save_for_ever(folder: Path, finished: Any, loaded: Any) -> None:
    warnings.simplefilter("error", UserWarning)  # the newest checkpoint must be whole, with no falling back
    model = Filled(folder, MEGABYTES)
    with contextlib.redirect_stdout(io.StringIO()):
        model.restore()
    number = model.number()
    if number not in (finished.value, finished.value + 1):
        sys.exit(f"Save {finished.value} had finished, but {number} was loaded.")
    finished.value = number
    while True:
        model.fill(finished.value + 1)
        model.save(print_terminal_info=False)
        finished.value += 1
        loaded.value = True  # after one save, which adds the time of setting up the Saver


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    kills, rng = parser.parse_args().kills, random.Random(0)
    forking = multiprocessing.get_context("fork")  # this process opens no session, and TensorFlow loads only once
    finished, left_drafts = forking.RawValue("i", 0), 0
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "run")
        for kill in range(kills + 1):  # the last process checks the last kill
            loaded = forking.RawValue("b", False)
            saver = forking.Process(target=load_then_save_for_ever, args=(folder, finished, loaded))
            saver.start()
            while not loaded.value:
                if not saver.is_alive():
                    sys.exit(f"No whole checkpoint loaded after kill {kill}.")
                time.sleep(0.005)
            time.sleep(rng.uniform(0, LONGEST_WAIT))
            saver.kill()
            saver.join()
            left_drafts += kill < kills and (folder / ".draft").exists()
    print(f"The newest whole checkpoint loaded after each of {kills} kills; {left_drafts} left a half-made one.")


if __name__ == "__main__":
    main()
