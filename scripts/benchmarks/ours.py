"""Trains through `basic_model.train`, logs and checkpoints included. Prints a mark for each logged row."""

import json
import sys
import time

import basic_model


def main(config_json: str, folder: str) -> None:
    basic_model.train(
        json.loads(config_json),
        ["train.eval_every=0"],  # as the peers don't evaluate
        run_dir=folder,
        hook=lambda row: print("mark", row["step"], time.monotonic(), flush=True),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
