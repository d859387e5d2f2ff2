import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import tensorflow as tf

from basic_model import InputError, export, load_policy, train
from basic_model.agents import AGENTS
from basic_model.exports import litert, onnx
from tests.helpers.marks import long_for
from tests.helpers.runs import config, task
from tests.helpers.tasks import Nested

# It can't import our packages, and feeds a recurrent policy its own state.
CONSUMER = """
import pickle, sys
sys.modules.update(basic_model=None, utility=None)
import numpy as np, tensorflow as tf
actions = {}
for path, steps in pickle.load(sys.stdin.buffer).items():
    model = tf.saved_model.load(path)
    policy, actions[path] = model.signatures["serving_default"], []
    spec = policy.structured_input_signature[1].get("state")
    memory = {"state": tf.zeros([5, spec.shape[1]])} if spec else {}
    for step in steps:
        result = policy(**(step if isinstance(step, dict) else {"observation": step}), **memory)
        memory = {"state": result["next_state"]} if spec else {}
        actions[path].append(result["action"].numpy())
pickle.dump(actions, sys.stdout.buffer)
"""
UNTRAINED = {"learning_starts": 1000}
RUNS = {
    "ppo": (
        {"actions": "multi_discrete", "observations": "dict", "offset": 1000},
        {"memory": 4, "n_epochs": 1, "sequence_length": 1},
    ),
    "dqn": ({"observations": "frames"}, {"noisy": True, **UNTRAINED}),
    "sac": ({"actions": "box", "offset": 1000}, UNTRAINED),
    "td3": ({"actions": "box", "observations": "discrete"}, UNTRAINED),
    "pqn": ({"observations": "dict", "offset": 1000}, {"batch_size": 16}),
    "crossq": ({"actions": "box", "offset": 1000}, {"critic_hidden": [8], "learning_starts": 48, "batch_size": 8}),
    "trpo": ({"actions": "multi_binary"}, {}),
    "acktr": ({"actions": "box", "offset": 1000}, {"ema_decay": 0.9}),
}


def observations(space, offset):
    def one():
        sample = space.sample()
        return sample | {"sign": sample["sign"] + offset} if isinstance(sample, dict) else sample + offset

    rows = [one() for _ in range(5)]
    return (
        {key: np.array([row[key] for row in rows]) for key in rows[0]} if isinstance(rows[0], dict) else np.array(rows)
    )


@pytest.mark.long
def test_each_agents_export_gives_its_actions_in_a_process_without_us(tmp_path):
    inputs, expected = {}, {}
    assert RUNS.keys() == AGENTS.keys() - {"bc"}  # whose policy is PPO's
    for name, (kwargs, settings) in RUNS.items():
        env, agent = {"kwargs": kwargs, "normalize": True}, {"hidden": [8], "n_steps": 16, **settings}
        run = train(config("Matching", name, env, agent, steps=64), run_dir=tmp_path / name).run_dir
        path = str(export(run, tmp_path / "exports" / name))
        with load_policy(run) as policy:
            policy.observation_space.seed(0)
            inputs[path] = [observations(policy.observation_space, kwargs.get("offset", 0)) for _ in range(4)]
            expected[path] = [policy.act(step) for step in inputs[path]]
    done = subprocess.run([sys.executable, "-c", CONSUMER], input=pickle.dumps(inputs), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    for path, actions in pickle.loads(done.stdout).items():
        np.testing.assert_allclose(actions, expected[path], atol=1e-5, err_msg=path, strict=True)
    with pytest.raises(InputError, match="exists already"):
        export(run, path)


@pytest.mark.long
def test_keys_whose_names_would_clash_get_an_input_each(tmp_path):
    agent = {"hidden": [4], "memory": 2, "n_steps": 16, "sequence_length": 1, "n_epochs": 1}
    run = train(config("OddlyNamed", "ppo", None, agent, steps=32), run_dir=tmp_path / "run").run_dir
    exported = tf.saved_model.load(export(run, tmp_path / "policy"))
    first, second, third = np.float32([[[0.2]], [[-0.7]], [[0.9]]])
    found = exported.signatures["serving_default"](a_b=first, a_b_=second, state_=third, state=tf.zeros([1, 8]))
    with load_policy(run) as policy:
        np.testing.assert_allclose(found["action"], policy.act({"a b": first, "a.b": second, "state": third}), 1e-4)


@pytest.mark.parametrize("convention", long_for(["info", "key"], "info"))
def test_a_masked_policy_takes_action_mask(convention, tmp_path):
    env = {"action_mask": True, "normalize": True}
    run = train(task("Strict", kwargs={"convention": convention}, env=env, steps=32), run_dir=tmp_path / "run").run_dir
    exported = tf.saved_model.load(export(run, tmp_path / "policy"))
    name, kind = ("observation", bool) if convention == "info" else ("time", np.int8)
    found = exported.signatures["serving_default"](**{name: tf.ones([4, 1])}, action_mask=np.eye(4, dtype=kind))
    assert found["action"].numpy().tolist() == [0, 1, 2, 3]


def test_nests_have_an_input_and_an_output_for_each_part(tmp_path):
    config = task("Nested", kwargs={"actions": "mixed"}, env={"normalize": True}, steps=32)
    run = train(config, run_dir=tmp_path / "run").run_dir
    exported = tf.saved_model.load(export(run, tmp_path / "policy"))
    with load_policy(run) as policy:
        number, rest = observation = Nested("mixed").reset(seed=0)[0]
        action = policy.act(observation)
        assert policy.action_space.contains(action)
    parts = {"observation_0": number, "observation_1_lamps": rest["lamps"], "observation_1_more_7": rest["more"][7]}
    found = exported.signatures["serving_default"](**{name: part[None] for name, part in parts.items()})
    for index, part in enumerate(action["a"]):
        np.testing.assert_allclose(found[f"action_a_{index}"], [part], 1e-6)


def test_an_empty_folder_takes_it_through_a_link_and_another_format_is_refused(tmp_path):
    run = train(config(steps=32), run_dir=tmp_path / "run").run_dir
    (tmp_path / "empty").mkdir()
    (tmp_path / "policy").symlink_to("empty")
    export(run, tmp_path / "policy")
    assert "serving_default" in tf.saved_model.load(tmp_path / "empty").signatures
    with pytest.raises(InputError, match=r"can't be exported as a \.h5 file"):
        export(run, tmp_path / "policy.h5")


def squashed(env):
    return gym.wrappers.TransformObservation(env, np.sin, env.observation_space)


def clipped(env):
    return gym.wrappers.TransformObservation(env, lambda x: np.clip(x, -2, 2), env.observation_space)


STACKED = {"name": "FrameStackObservation", "kwargs": {"stack_size": 2}}


@pytest.mark.parametrize(
    ("outer", "name"),
    [
        ([STACKED], "policy"),
        pytest.param([], "policy.onnx", marks=pytest.mark.long),
        pytest.param([clipped], "policy.tflite", marks=pytest.mark.long),
    ],
)
def test_what_a_normalizing_wrapper_has_learned_is_exported(outer, name, tmp_path):
    env = {"name": "Pendulum-v1", "wrappers": ["NormalizeObservation", *outer]}
    run = train(config("", "td3", env, {"hidden": [8], **UNTRAINED}, steps=32), run_dir=tmp_path / "run").run_dir
    path = export(run, tmp_path / name)
    if path.suffix:
        exported = {".onnx": onnx, ".tflite": litert}[path.suffix].load(path.read_bytes())
    else:
        model = tf.saved_model.load(path)
        exported = lambda inputs: model.signatures["serving_default"](**inputs)  # noqa: E731
    far_out = np.float32([[1, 0, 0.5], [-1, 0, 30]])
    if STACKED in outer:
        far_out = np.stack([far_out, -far_out])
    with load_policy(run) as policy:
        np.testing.assert_allclose(exported({"observation": far_out})["action"], policy.act(far_out), atol=1e-4)


@pytest.mark.long
def test_it_is_refused_if_a_later_wrapper_does_more_than_scale(tmp_path):
    env = {"name": "Pendulum-v1", "wrappers": ["NormalizeObservation", squashed]}
    run = train(config(env_settings=env, steps=32), run_dir=tmp_path / "run").run_dir
    with pytest.raises(InputError, match=r"env\.normalize"):
        export(run, tmp_path / "policy")
