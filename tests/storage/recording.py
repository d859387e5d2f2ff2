"""Records the stored runs of a format, with the code of the release that writes it.

    python -m tests.storage.recording FOLDER [NAME ...]

It uses public names only, so a copy of this file and of `programs.py` runs with any release.
"""

import json
import re
import shutil
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np

import basic_model

PROGRAMS = "tests.storage.programs"
ACTED = "acted.npz"
STOPPED_AT, STEPS = 192, 256

_PPO = {"algorithm": "ppo", "n_steps": 16, "batch_size": 16, "n_epochs": 1, "learning_rate": 0.01}
_REPLAY = {"n_steps": 8, "buffer_size": 100, "batch_size": 8, "learning_starts": 64, "updates_per_step": 0.25}


def _run(env, agent, **train):
    train = {"steps": STEPS, "log_every": 64, "eval_every": 96, "eval_episodes": 1, "keep": 1, **train}
    env = {"n_envs": 2, **env, "name": f"{PROGRAMS}:{env['name']}"}
    return {"env": env, "agent": {"hidden": [4], **agent}, "train": train}


def _drawing(observations, **env):
    return {"name": "Drawing", "kwargs": {"observations": observations}, **env}


RUNS = {
    "compiled_dqn": _run(
        {"name": "Drift", "normalize": True},
        {"algorithm": "dqn", **_REPLAY, "return_steps": 2},
    ),
    "compiled_ppo": _run({"name": "Drift"}, _PPO),
    "game": _run({"name": "Leaving"}, {**_PPO, "n_steps": 8}),
    "vector": _run({"name": "windy_vector", "vectorized": True, "wrappers": ["NormalizeObservation"]}, _PPO),
    "normalized_hindsight": _run(
        {"name": "Reaching", "normalize": True},
        {"algorithm": "sac", **_REPLAY, "hindsight": 4, "priority_exponent": 0.6},
    ),
    "numpy_learn": _run(
        _drawing("dict", normalize=True),
        {"algorithm": f"{PROGRAMS}:Remembering", "n_steps": 16},
    ),
    "own_settings": _run(_drawing("reading"), {"algorithm": f"{PROGRAMS}:Forgetful", **_REPLAY}),
    "weight_norm": _run(_drawing("reading"), {**_PPO, "weight_norm": True, "ema_decay": 0.9}),
    "wrapped_curriculum": _run(
        {"name": "Windy", "wrappers": ["NormalizeObservation", "NormalizeReward"]},
        _PPO,
        callbacks=[f"{PROGRAMS}:Gusts"],
    ),
}


def policy_outputs(policy, flat_observations, has_masks):
    """The greedy action and the estimates for each observation, one after another as in an episode."""
    mask = np.ones(policy.action_space.n) if has_masks else None
    rows = []
    for flat in flat_observations:
        observation = gym.spaces.unflatten(policy.observation_space, flat)
        row = policy.estimates(observation, mask=mask)
        row["action"] = gym.spaces.flatten(policy.action_space, policy.act(observation, mask=mask))
        rows.append(row)
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def has_masks(run):
    return "action_mask: true" in (run / "config.yaml").read_text()


def record_outputs(run):
    with basic_model.load_policy(run) as policy:
        space = policy.observation_space
        space.seed(0)
        observations = np.array([gym.spaces.flatten(space, space.sample()) for _ in range(4)])
        outputs = policy_outputs(policy, observations, has_masks(run))
    score = basic_model.evaluate(run, episodes=1).mean_return
    np.savez_compressed(run / ACTED, observations=observations, score=score, **outputs)


def record_run(config, run):
    shutil.rmtree(run, ignore_errors=True)
    basic_model.train(config, run_dir=run, hook=lambda row: row["step"] >= STOPPED_AT)
    record_outputs(run)
    tidy(run)


def tidy(run):
    """Remove what names this computer, or only takes room."""
    for pattern in "events.out.*", "args.yaml", ".lock":
        for path in run.glob(pattern):
            path.unlink()
    config, record = run / "config.yaml", run / "run.json"
    config.write_text(re.sub(r"/\S*/tests/storage/programs\.py", PROGRAMS, config.read_text()))
    without_code = json.loads(record.read_text()) | {"code": {}, "working_directory": None}
    record.write_text(json.dumps(without_code, indent=1) + "\n")


if __name__ == "__main__":
    for name in sys.argv[2:] or RUNS:
        record_run(RUNS[name], Path(sys.argv[1], name))
