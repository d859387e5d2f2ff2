"""Run a TensorFlow 1.x script, unmodified."""

import argparse

from basic_model import compat
from basic_model.cli.terminal import say
from basic_model.compat.checker import Finding
from basic_model.support.errors import InputError
from basic_model.support.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", dest="module", action="store_true", help="SCRIPT is the name of a module")
    parser.add_argument("--check", action="store_true", help="list the unsupported names in it, and run nothing")
    parser.add_argument("--all", action="store_true", help="with --check: count code that it may never run too")
    parser.add_argument("--plain-session", action="store_true", help="don't speed up Session.run")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="SCRIPT [args]")


def run(options: argparse.Namespace) -> int:
    if not options.command:
        raise InputError("Give the script to run: basic-model run SCRIPT [args].")
    script, *args = options.command
    if options.all and not options.check:
        raise InputError("--all goes with --check. The script's own options go after its name.")
    if not options.check:
        return compat.run(script, args, module=options.module, plain_session=options.plain_session)
    findings = compat.check(script, module=options.module, everything=options.all)
    for finding in findings:
        print(printable(f"{finding.file}:{finding.line}: {finding.name}{_remark(finding)}"))
    conditional = sum(finding.is_conditional for finding in findings)
    if conditional:
        say(f"Unsupported: {len(findings)}, of which {conditional} only if the program takes that branch.")
    elif findings:
        say(f"Unsupported: {len(findings)}.")
    else:
        say("Found nothing unsupported.")
    may_pass = 0 if options.all else conditional
    return 1 if len(findings) > may_pass else 0


def _remark(finding: Finding) -> str:
    if not finding.is_installed:
        return " isn't installed"
    return " (in a branch)" if finding.is_conditional else ""
