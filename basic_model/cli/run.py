"""Run a TensorFlow 1.x script, unmodified."""

import argparse

from basic_model import compat
from basic_model.cli.terminal import say
from basic_model.support.errors import InputError
from basic_model.support.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", dest="module", action="store_true", help="SCRIPT is the name of a module")
    parser.add_argument("--check", action="store_true", help="list the unsupported names in it, and run nothing")
    parser.add_argument("--plain-session", action="store_true", help="don't speed up Session.run")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="SCRIPT [args]")


def run(options: argparse.Namespace) -> int:
    if not options.command:
        raise InputError("Give the script to run: basic-model run SCRIPT [args].")
    script, *args = options.command
    if not options.check:
        return compat.run(script, args, module=options.module, plain_session=options.plain_session)
    findings = compat.check(script, module=options.module)
    for finding in findings:
        print(printable(f"{finding.file}:{finding.line}: {finding.name}"))
    say(f"Unsupported: {len(findings)}." if findings else "Found nothing unsupported.")
    return 1 if findings else 0
