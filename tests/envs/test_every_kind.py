"""One table of every kind of environment: each has the same transitions, masks and seeding, and stops and resumes."""

import importlib
import inspect
import os
import pkgutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import yaml
from gymnasium.vector import AutoresetMode

import basic_model.envs
from basic_model import Callback, Interrupted, evaluate, resume, train
from basic_model.configuration.config import read_config
from basic_model.envs import GraphEnv
from basic_model.envs.environments import Environments
from basic_model.envs.kinds import open_for_new_run
from basic_model.training.config import RunConfig
from tests.helpers import track
from tests.helpers.agents import batches_of
from tests.helpers.models import assert_same
from tests.helpers.outputs import column, saved_variables, timeless_table
from tests.helpers.runs import ROOT, config, stop_at

HERE, TRACK = "tests.envs.test_every_kind", "tests.helpers.track"
pytestmark = pytest.mark.filterwarnings("error::UserWarning:basic_model")


class GraphTrack(GraphEnv):
    observation_space, action_space, max_episode_steps = track.OBSERVATIONS, track.ACTIONS, track.TIME_LIMIT

    def reset(self, count, random):
        seen = random.uniform([count, 1]) * [1.0, 0.0, 0.0]
        return seen, seen

    def step(self, seen, action, random):
        seen += tf.cast(action, tf.float32)[:, None] * [0.0, 0.0, 1.0] + [0.0, 1.0, 0.0]
        return seen, seen, seen[:, 2] + 0.5, seen[:, 2] >= track.GOAL, False, {"place": seen[:, 2]}

    def action_masks(self, seen):
        return tf.not_equal([0.0, 1.0, 2.0], (tf.floor(3 * seen[:, :1]) + seen[:, 1:2] + seen[:, 2:]) % 3)


@dataclass
class Kind:
    classes: str  # of `Environments`
    env: dict
    seeds_each_copy: bool = True  # as `reset(seed=…)` does for a single environment
    plays_track: bool = True


def single(name="Track", **env):
    return {"name": f"{TRACK}:{name}", **env}


def vector(name="vector", wrappers=(), **kwargs):
    return single(name, vectorized=True, kwargs=kwargs, wrappers=list(wrappers))


def atari(**env):
    return {"name": "ALE/Breakout-v5", "atari": True, **env}


MODES, VECTOR, RECORDING = list(AutoresetMode.__members__), "VectorEnvironments", ["RecordEpisodeStatistics"]
KINDS = {
    "single": Kind("InProcessEnvironments", single()),
    "subprocess": Kind("SubprocessEnvironments", single(subprocesses=True)),
    **{f"sync {mode}": Kind(VECTOR, vector(mode=mode)) for mode in MODES},
    **{f"async {mode}": Kind(VECTOR, vector(is_async=True, mode=mode)) for mode in MODES},
    **{f"wrapped {mode}": Kind(VECTOR, vector(wrappers=RECORDING, mode=mode)) for mode in MODES},
    **{f"piped {mode}": Kind(VECTOR, vector(is_async=True, mode=mode, shared_memory=False)) for mode in MODES},
    **{f"own {mode}": Kind(VECTOR, vector("OwnVector", mode=mode), seeds_each_copy=False) for mode in MODES},
    "piped and wrapped": Kind(VECTOR, vector(wrappers=RECORDING, is_async=True, shared_memory=False)),
    "spawned": Kind(VECTOR, vector(is_async=True, context="spawn")),
    "game": Kind("Players", single("Race"), seeds_each_copy=False),
    "game in subprocesses": Kind("Players", single("Race", subprocesses=True), seeds_each_copy=False),
    "turns": Kind("Players", single("race_in_turns"), seeds_each_copy=False),
    "match": Kind("Match", single("Race", players=["b"]), seeds_each_copy=False),
    "match in turns": Kind("Match", single("race_in_turns", players=["b"], opponents="past"), seeds_each_copy=False),
    "match in subprocesses": Kind(
        "Match", single("race_in_turns", players=["b"], subprocesses=True), seeds_each_copy=False
    ),
    "compiled": Kind("CompiledEnvironments", {"name": f"{HERE}:GraphTrack"}, seeds_each_copy=False),
    "atari": Kind("AtariShaping AleVector", atari(), plays_track=False),
    "atari singles": Kind("AtariShaping", atari(wrappers=RECORDING), plays_track=False),
}
TRACKS = [name for name, kind in KINDS.items() if kind.plays_track]
SLOW_TO_OPEN = "spawned", "game in subprocesses", "match in subprocesses", "atari", "atari singles"
QUICK_TO_OPEN = [name for name in KINDS if name not in SLOW_TO_OPEN]


def rows(names, quick):
    return pytest.mark.parametrize(
        "name", [pytest.param(name, marks=[] if name in quick else [pytest.mark.long]) for name in names]
    )


def run_of(name, agent="Quick", **env):
    return config(agent=agent, env_settings=KINDS[name].env | env, steps=288, log_every=96, save_every=0, threads=1)


def opened(name, **env):
    return open_for_new_run(RunConfig.checked(read_config(run_of(name, **env))).env, 2, seed=0)


def acts(index, idle):
    return idle is None or not idle[index]


def played(environments, seeds, count=40):
    """Of each copy, its steps as (observation, action, what followed, reward, terminated, truncated, info)."""
    environments.reset(seeds)
    steps = [[] for _ in range(environments.count)]
    moves = {}
    for time_step in range(count * (3 if environments.takes_turns else 1)):
        before, idle = environments.observation, environments.idle
        actions = (np.arange(environments.count) + time_step * time_step // 3) % 3
        moves |= {index: move for index, move in enumerate(zip(before, actions, strict=True)) if acts(index, idle)}
        step = environments.step(actions)
        outcomes = zip(step.observation, step.reward, step.terminated, step.truncated, strict=True)
        for index, outcome in enumerate(outcomes):
            if acts(index, step.without_outcome(idle)):
                steps[index].append((*moves.pop(index), *outcome, step.info[index].get("place")))
    return [list(map(np.array, zip(*own, strict=True))) for own in steps if own]


def assert_follows_the_rules(before, action, after, reward, terminated, truncated):
    """The first axis is time."""
    seen, reached = (rows["observation"] for rows in (before, after))
    if seen.dtype.names:
        seen, reached = seen["seen"], reached["seen"]
    np.testing.assert_equal((reached, reward, terminated, truncated), track.rules(seen, action))
    np.testing.assert_array_equal(before["action_mask"], track.legal(seen))
    # A target's maximum is over the legal actions, also where an episode was cut off.
    np.testing.assert_array_equal(after["action_mask"][~terminated], track.legal(reached)[~terminated])
    ended = (terminated | truncated)[:-1]
    np.testing.assert_array_equal(seen[1:][~ended], reached[:-1][~ended])
    assert not seen[1:][ended][:, 1:].any()
    return reached


def test_no_kind_is_missing():
    found = set()
    for module in pkgutil.walk_packages(basic_model.envs.__path__, "basic_model.envs."):
        for name, item in inspect.getmembers(importlib.import_module(module.name), inspect.isclass):
            if issubclass(item, Environments) and not inspect.isabstract(item):
                found.add(name)
    assert found == {name for kind in KINDS.values() for name in kind.classes.split()}


@rows(TRACKS, QUICK_TO_OPEN)
def test_transitions_masks_and_seeding(name):
    kind = KINDS[name]
    with opened(name, log_info=["place"]) as environments:
        assert type(environments).__name__ in kind.classes.split()
        assert environments.has_masks
        seeds = list(range(5, 5 + environments.count))
        # One of these stops right after an episode's end.
        beginnings = [played(environments, seeds, count) for count in (2, 3, 4)]
        copies = played(environments, seeds)
        others = played(environments, [seed + 100 for seed in seeds])
    starts = []
    for index, (*transitions, places) in enumerate(copies):
        reached = assert_follows_the_rules(*transitions)
        terminated, truncated = transitions[-2:]
        assert terminated.any()
        np.testing.assert_array_equal(places, reached[:, 2])
        own = reached[terminated | truncated, 0]
        if kind.seeds_each_copy:
            np.testing.assert_array_equal(own, np.random.default_rng(seeds[index]).random(len(own), np.float32))
        for beginning in beginnings:
            np.testing.assert_array_equal(beginning[index][2][:2], transitions[2][:2])
        starts += [*own, others[index][0]["observation"][0, 0]]
    assert any((own[5] & ~own[4]).any() for own in copies)
    assert len(set(starts)) == len(starts)


@pytest.mark.parametrize("masks", ["info", "key"])
@rows(["single", *(f"{kind} {mode}" for kind in ("sync", "async") for mode in MODES), "game"], QUICK_TO_OPEN)
def test_masks_are_found_by_the_other_conventions(name, masks):
    with opened(name, kwargs=KINDS[name].env.get("kwargs", {}) | {"masks": masks}) as environments:
        for *transitions, _ in played(environments, list(range(environments.count))):
            assert_follows_the_rules(*transitions)


@rows(TRACKS, set(QUICK_TO_OPEN) - {"subprocess"})
def test_masks_can_be_turned_off(name):
    with opened(name, action_mask=False) as environments:
        before, action, after, *_ = played(environments, list(range(environments.count)))[0]
    np.testing.assert_array_equal(after, track.rules(before, action)[0])


@rows(TRACKS, ["single", "game", "own NEXT_STEP"])
def test_an_agent_gets_those_transitions_and_takes_only_legal_actions(name, tmp_path):
    batches = batches_of(run_of(name, "Recorder", log_info=["place"]), tmp_path)
    names = "observation", "action", "next_observation", "reward", "terminated", "truncated"
    before, action, *rest = (np.concatenate([getattr(batch, key) for batch in batches]) for key in names)
    assert_follows_the_rules(before, action, *rest)
    assert np.take_along_axis(before["action_mask"], action[..., None], -1).all()
    assert all(2 <= length <= track.TIME_LIMIT for length in column(tmp_path, "episode/length").values())
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["env"]["action_mask"] is True
    assert 2 <= evaluate(tmp_path, episodes=5).mean_length <= track.TIME_LIMIT


def assert_resumes_exactly(name, folder, callbacks=()):
    resume(folder / "stopped", callbacks=callbacks)
    train(run_of(name), run_dir=folder / "whole")
    assert_same(saved_variables(folder / "stopped"), saved_variables(folder / "whole"))
    assert timeless_table(folder / "stopped") == timeless_table(folder / "whole")


@rows(KINDS, ["game"])
def test_it_resumes_exactly(name, tmp_path):
    assert not train(run_of(name), run_dir=tmp_path / "stopped", hook=stop_at(96)).finished
    assert_resumes_exactly(name, tmp_path)


class CheckingAtTheEnd(Callback):
    def on_end(self, run):
        run.call_envs("metadata", repeat_on_resume=False)


def callbacks_for(name):
    return [] if name == "compiled" else [CheckingAtTheEnd()]


def stop_and_resume(name, folder):
    """This process leads a group of its own, as a command in a terminal does."""

    def signal_the_group(row):
        # The run takes the second for an echo of the first. Either would end a process that doesn't expect it.
        for number in signal.SIGINT, signal.SIGTERM:
            os.killpg(os.getpid(), number)
        time.sleep(0.2)

    with pytest.raises(Interrupted):
        train(run_of(name), run_dir=folder / "stopped", hook=signal_the_group, callbacks=callbacks_for(name))
    assert [row["step"] for row in timeless_table(folder / "stopped")] == ["96"]
    # Here too, as pytest's process may have another number of threads, with which sums over images round otherwise.
    assert_resumes_exactly(name, folder, callbacks_for(name))


@rows(KINDS, [])
def test_a_signal_to_the_whole_group_saves_it(name, tmp_path):
    program = f"import pathlib, sys, {HERE} as table; table.stop_and_resume(sys.argv[1], pathlib.Path(sys.argv[2]))"
    command = [sys.executable, "-c", program, name, tmp_path]
    done = subprocess.run(command, cwd=ROOT, start_new_session=True, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
