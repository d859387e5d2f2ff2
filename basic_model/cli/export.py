"""Write a run's policy alone as a SavedModel, or for ONNX Runtime or LiteRT."""

import argparse

import basic_model
from basic_model.cli.terminal import add_trust
from basic_model.support.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_dir", metavar="DIR", help="the run's folder, or a checkpoint such as DIR/ckpt-3")
    parser.add_argument(
        "overrides", nargs="*", default=[], metavar="key.path=value", help="such as the new path of moved code"
    )
    parser.add_argument("--out", required=True, metavar="PATH", help="a new folder, .onnx file or .tflite file")
    parser.add_argument("--best", action="store_true", help="use the best checkpoint, not the latest")
    add_trust(parser)


def run(options: argparse.Namespace) -> None:
    path = basic_model.export(options.run_dir, options.out, options.overrides, best=options.best, trust=options.trust)
    print(printable(path))
