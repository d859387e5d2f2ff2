"""Trains through `basic_model.train`, logs and checkpoints included. Prints each row's step and time, as JSON."""

import json
import sys
import tempfile
import time

import basic_model


def main(config_json: str) -> None:
    times: list[tuple[float, float]] = []
    with tempfile.TemporaryDirectory() as folder:
        basic_model.train(
            json.loads(config_json),
            ["train.eval_every=0"],  # as the peers don't evaluate
            run_dir=folder,
            hook=lambda row: times.append((row["step"], time.perf_counter())),
        )
    print(json.dumps(times))


if __name__ == "__main__":
    main(sys.argv[1])
