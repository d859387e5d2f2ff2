"""Every import path, name, signature, setting and flag of the release is still there."""

import argparse
import dataclasses
import importlib
import inspect
import json
import pkgutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

import basic_model
from basic_model.agents import AGENTS
from basic_model.configuration.sections import EnvSettings, TrainSettings
from basic_model.configuration.settings import declaration

SURFACE = defaultdict(list)
for line in Path(__file__).with_name("surface.txt").read_text("utf-8").splitlines()[1:]:
    SURFACE[line.partition(" ")[0]].append(line.partition(" ")[2])


def failures(check, lines):
    assert lines
    found = []
    for line in lines:
        try:
            check(line)
        except (AssertionError, AttributeError, ImportError, KeyError) as error:
            found.append(f"{line}: {error!r}")
    return found


def check_name(line):
    path, bracket, arguments = line.partition("(")
    home, _, name = path.rpartition(".")
    owner = pkgutil.resolve_name(home)
    annotated = isinstance(owner, type) and any(name in inspect.get_annotations(base) for base in owner.__mro__)
    assert annotated or hasattr(owner, name)
    if bracket:
        scope = {}
        exec(f"def released({arguments}: pass", scope)
        now = [item for item in inspect.signature(getattr(owner, name)).parameters.values() if item.name != "self"]
        check_arguments(list(inspect.signature(scope["released"]).parameters.values()), now)


def check_arguments(then, now):
    by_name = {item.name: item for item in now}
    for position, old in enumerate(then):
        new = by_name[old.name]
        assert new.kind == old.kind or (old.kind, new.kind) == (old.KEYWORD_ONLY, old.POSITIONAL_OR_KEYWORD)
        assert old.kind is not old.POSITIONAL_OR_KEYWORD or now[position] is new
        assert old.default is old.empty or (new.default is not new.empty and old.default in (..., new.default))
    added = [item for item in now if item.name not in [old.name for old in then]]
    assert all(item.default is not item.empty or item.kind in (item.VAR_KEYWORD, item.VAR_POSITIONAL) for item in added)


def settings_class(section):
    return {"env": EnvSettings, "train": TrainSettings}.get(section) or pkgutil.resolve_name(AGENTS[section]).Settings


def check_setting(line):
    key, _, text = line.partition(" ")
    section, name = key.split(".")
    cls = settings_class(section)
    then, now, field = json.loads(text), declaration(cls, name), cls.__dataclass_fields__[name]
    if "default" in then:
        default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        assert json.loads(json.dumps(default)) == then["default"]
    assert now["adjustable"] or not then.get("adjustable")
    for bound, wider in ("at_least", min), ("above", min), ("at_most", max), ("below", max):
        assert now[bound] is None or wider(now[bound], then[bound]) == now[bound]


def check_argument(line):
    command, flag, text = line.split(" ", 2)
    parser, then = argparse.ArgumentParser(), json.loads(text)
    importlib.import_module(f"basic_model.cli.{command.replace('eval', 'evaluate')}").add_arguments(parser)
    action = {name: item for item in parser._actions for name in item.option_strings or [item.dest]}[flag]
    assert (action.nargs, action.default) == (then["nargs"], then["default"])
    assert action.choices is None or set(then["choices"]) <= set(action.choices)


@pytest.mark.parametrize(
    ("kind", "check"), [("name", check_name), ("setting", check_setting), ("argument", check_argument)]
)
def test_it_is_all_there(kind, check):
    assert failures(check, SURFACE[kind]) == []


@pytest.mark.parametrize(
    "line",
    [
        "basic_model.train(overrides, config)",
        "basic_model.train(config, overrides=(), *, gone=None)",
        "basic_model.evaluate(run_dir, overrides=(), *, episodes=5)",
        "basic_model.export(run_dir)",
        "basic_model.RunResult.gone",
    ],
)
def test_the_check_sees_a_break(line):
    assert failures(check_name, [line])


def test_the_shipped_configs_are_there():
    assert set(SURFACE["config"]) <= set(basic_model.shipped_configs())


def test_every_module_imports_under_its_released_path():
    program = "import importlib, sys; [importlib.import_module(name) for name in sys.argv[1:]]"
    last = sorted(SURFACE["module"], key=lambda name: ".compat" in name)  # it changes its process
    subprocess.run([sys.executable, "-c", program, *last], check=True)
