"""The `basic-model` command. Each subcommand is a file with `add_arguments` and `run`."""

import argparse
import atexit
import errno
import gc
import signal
import sys
from collections.abc import Sequence
from importlib import metadata

from basic_model.cli import board, configs, evaluate, export, inspect, plot, resume, run, sweep, terminal, train
from basic_model.support.errors import InputError, SaveError, TrainingError
from basic_model.support.files import DISK_FAULTS
from basic_model.training.outcomes import Interrupted
from basic_model.training.stop_signals import ForcedStop

_COMMANDS = {
    "train": train,
    "resume": resume,
    "eval": evaluate,
    "configs": configs,
    "inspect": inspect,
    "board": board,
    "plot": plot,
    "export": export,
    "sweep": sweep,
    "run": run,
}


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0, 2 for bad input, 128 plus the signal if one stopped it, and 1 for other failures."""
    command, options = _parse(list(sys.argv[1:] if argv is None else argv))
    atexit.register(gc.freeze)  # else Python spends a second on searching TensorFlow for garbage as it exits
    try:
        with terminal.messages_on_stderr():
            return _COMMANDS[command].run(options) or 0
    except Interrupted as stop:
        terminal.print_summary(stop.result)
        return 128 + stop.signal_number
    except KeyboardInterrupt as stop:
        terminal.say(" ".join(filter(None, ["Stopped at once.", str(stop), "Checkpoints from before are kept."])))
        return 128 + (stop.signal_number if isinstance(stop, ForcedStop) else signal.SIGINT)
    except (InputError, TrainingError, SaveError, PermissionError) as error:
        terminal.say("\n".join([f"Error: {error}", *getattr(error, "__notes__", ())]))
        return 2 if isinstance(error, InputError | PermissionError) else 1
    except MemoryError as error:
        terminal.say(f"Error: Out of memory. {error}\nLower the sizes in the config. Checkpoints from before are kept.")
        return 1
    except OSError as error:
        if error.errno not in (*DISK_FAULTS, errno.ENAMETOOLONG):
            raise
        terminal.say(f"Error: {error.strerror}{f': {error.filename}' * bool(error.filename)}.")
        return 2 if error.errno == errno.ENAMETOOLONG else 1


def _parse(argv: list[str]) -> tuple[str, argparse.Namespace]:
    parser = argparse.ArgumentParser(prog="basic-model", description="Train agents, look at them, and run old code.")
    parser.add_argument("--version", action="version", version=f"basic-model {metadata.version('basic-model')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    if not argv or argv[0] not in _COMMANDS:
        parser.parse_args(argv)  # exits, with the help or an error
    if argv[0] == "run":  # all after the script is the script's
        return argv[0], commands.choices[argv[0]].parse_args(argv[1:])
    # Only a parser without subcommands lets overrides stand on both sides of an option.
    return argv[0], commands.choices[argv[0]].parse_intermixed_args(argv[1:])
