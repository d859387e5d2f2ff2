"""Draw learning curves, with the seeds of each config as one line and band."""

import argparse

import basic_model
from basic_model.cli.options import add_logged_folders
from basic_model.support.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_logged_folders(parser, "episode/return, or eval/return for self-play")
    parser.add_argument("--out", required=True, metavar="FILE", help="a .png or .svg file")
    parser.add_argument("--x", choices=["steps", "time"], default="steps")
    parser.add_argument(
        "--label", action="append", default=[], metavar="NAME", help="repeat it for each group, or for each DIR"
    )
    parser.add_argument(
        "--smooth",
        type=float,
        default=0,
        metavar="N",
        help="draw the moving average of N logged values; a fraction such as 0.9 is TensorBoard's weight",
    )


def run(options: argparse.Namespace) -> None:
    path = basic_model.plot(
        *options.run_dirs, out=options.out, x=options.x, y=options.y, label=options.label, smooth=options.smooth
    )
    print(printable(path))
