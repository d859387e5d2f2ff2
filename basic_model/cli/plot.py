"""Draw learning curves, with the seeds of each config as one line and band."""

import argparse

import basic_model
from basic_model.support.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_dirs", nargs="+", metavar="DIR", help="a run, or a folder of runs")
    parser.add_argument("--out", required=True, metavar="FILE", help="a .png or .svg file")
    parser.add_argument("--x", choices=["steps", "time"], default="steps")
    parser.add_argument("--y", default="episode/return", metavar="COLUMN", help="of log.txt (default: episode/return)")


def run(options: argparse.Namespace) -> None:
    print(printable(basic_model.plot(*options.run_dirs, out=options.out, x=options.x, y=options.y)))
