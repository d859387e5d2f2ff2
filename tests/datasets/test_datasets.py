import errno
import itertools
import json
import warnings
from pathlib import Path

import gymnasium as gym
import h5py
import minari
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec

from basic_model import Callback, InputError, SaveError, evaluate, load_policy, resume, train
from basic_model.cli import main
from basic_model.datasets import reading
from tests.helpers.games import game
from tests.helpers.outputs import saved_variables
from tests.helpers.runs import config, stop_at, task

BC = {"n_steps": 32, "batch_size": 16, "hidden": [16], "learning_rate": 0.02}


@pytest.fixture(autouse=True)
def own_datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))


def collected(name, act, steps, dataset="theirs/test-v0"):
    """By Minari's own collector."""
    env = minari.DataCollector(gym.make(name))
    observation = env.reset(seed=0)[0]
    for step in range(1, steps + 1):
        observation, _, terminated, truncated, _ = env.step(act(observation))
        observation = env.reset(seed=step)[0] if terminated or truncated else observation
    with warnings.catch_warnings(action="ignore"):
        return env.create_dataset(dataset)


def on(name, agent, settings, env=None, **more):
    return config("", agent, {"name": name, **(env or {})}, settings, dataset="theirs/test-v0", **more)


def test_recorded_episodes_are_what_the_environment_gives_for_their_actions(tmp_path):
    env = {"name": "CartPole-v1", "normalize": True, "kwargs": {"max_episode_steps": 15}, "n_envs": 3}
    run = train(config(env_settings=env, steps=48), run_dir=tmp_path / "run").run_dir
    assert main(["eval", str(run), "--episodes", "7", "--stochastic", "--dataset", "pole/random-v0"]) == 0
    dataset = minari.load_dataset("pole/random-v0")
    assert [item.rewards.sum() for item in dataset] == evaluate(run, episodes=7, deterministic=False).returns
    assert dataset.env_spec is None
    env = gym.make("CartPole-v1", max_episode_steps=15)
    for episode in dataset:
        env.reset()
        env.unwrapped.state = episode.observations[0].astype(float)
        observations, _, terminations, truncations, _ = zip(*map(env.step, episode.actions), strict=True)
        np.testing.assert_allclose(episode.observations[1:], observations, atol=1e-4)
        np.testing.assert_equal(episode.terminations, terminations)
        np.testing.assert_equal(episode.terminations | episode.truncations, np.logical_or(terminations, truncations))
    for name, message in ("pole/random-v0", "exists already"), ("no version", "isn't a Minari id"), ("../a-v0", "id"):
        with pytest.raises(InputError, match=message):
            evaluate(run, dataset=name)


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param(config(env_settings={"name": "Blackjack-v1"}), marks=pytest.mark.long),
        pytest.param(
            config("Matching", env_settings={"kwargs": {"observations": "dict", "actions": "box"}, "normalize": True}),
            marks=pytest.mark.long,
        ),
        task("Strict", env={"action_mask": True}),
        pytest.param(task("Leaving"), marks=pytest.mark.long),
        pytest.param(
            config("Matching", env_settings={"kwargs": {"observations": "frames", "actions": "multi_binary"}}),
            marks=pytest.mark.long,
        ),
    ],
    ids=["Tuple", "Dict", "masks", "game", "images"],
)
def test_each_kind_of_task_is_recorded_and_cloned(settings, tmp_path):
    expert = train(settings, {"train.steps": 32}, run_dir=tmp_path / "expert").run_dir
    recorded = evaluate(expert, episodes=40, dataset="ours-v0")
    assert [item.rewards.sum() for item in minari.load_dataset("ours-v0")] == pytest.approx(recorded.returns)
    cloning = {**settings, "agent": {"algorithm": "bc", **BC, "learning_rate": 3e-3}}
    clone = train(cloning, ["train.dataset=ours-v0", "train.steps=3200"], run_dir=tmp_path / "clone").run_dir
    assert evaluate(clone, episodes=40).mean_return == pytest.approx(recorded.mean_return, abs=0.15)


@pytest.mark.long
def test_cloning_sees_each_row_once_a_pass_resumes_exactly_and_starts_ppo(tmp_path):
    dataset = collected("Pendulum-v1", lambda seen: 1.5 * seen[1:2], 400)
    seen = []

    class Keeping(Callback):
        def on_batch(self, run, batch):
            seen.extend(batch.reward.ravel())

    settings = on("Pendulum-v1", "bc", BC, {"normalize": "observations"}, steps=6400, log_every=320)
    whole = train(settings, run_dir=tmp_path / "whole", callbacks=[Keeping()]).run_dir
    rewards = sorted(itertools.chain(*(episode.rewards for episode in dataset)))
    assert (len(seen), sorted(seen[:400]), sorted(seen[400:800])) == (6400, rewards, rewards)
    cut = resume(train(settings, run_dir=tmp_path / "cut", hook=stop_at(640)).run_dir).run_dir
    np.testing.assert_equal(saved_variables(cut), saved_variables(whole))

    ppo = {"env": settings["env"], "agent": {"algorithm": "ppo", "hidden": [16], "n_steps": 2, "learning_rate": 1e-9}}
    start = {"train.init_from": whole, "train.init_partial": True, "train.steps": 1, "train.eval_every": 0}
    with pytest.warns(UserWarning, match="critic/dense/kernel is missing"):
        tuned = train(ppo, start, run_dir=tmp_path / "tuned").run_dir
    with load_policy(tuned) as policy:
        assert np.abs(policy.act(dataset[0].observations[:-1]) - dataset[0].actions).mean() < 0.15


@pytest.mark.parametrize("normalize", [False, "observations"])
def test_a_replay_buffer_starts_with_the_dataset(normalize, tmp_path):
    dataset = collected("CartPole-v1", lambda seen: int(seen[2] < 0), 100)
    env = {"n_envs": 3, "normalize": normalize}
    run = train(on("CartPole-v1", "dqn", {"learning_starts": 1000}, env, steps=12), run_dir=tmp_path / "run").run_dir
    with load_policy(run) as agent:
        assert len(agent.replay) == 102 + 12
        drawn = agent.replay.sample(np.random.default_rng(0), (1, 4000), 0.5, n_step=2)[0]
        scaled = agent._policy_actor.preprocess
    for episode in dataset:
        for time, before in enumerate(scaled(episode.observations[:-1])):
            row = np.flatnonzero(np.isclose(drawn.observation, before, atol=1e-5).all(1))[0]
            end = time + {1: 1, 1.5: 2}[drawn.reward[row]]
            np.testing.assert_allclose(drawn.next_observation[row], scaled(episode.observations)[end], atol=1e-5)
            assert (drawn.action[row], not drawn.discount[row]) == (
                episode.actions[time],
                episode.terminations[end - 1],
            )


def test_a_dataset_that_does_not_fit_is_refused(tmp_path):
    collected("Pendulum-v1", lambda _: np.float32([0]), 5)
    rescaled = {"wrappers": [{"name": "RescaleAction", "kwargs": {"min_action": -1, "max_action": 1}}]}
    for settings, overrides, message in [
        (on("CartPole-v1", "bc", {}), {}, r"observation space has Box.*\(3,\).*where the environment's has Box"),
        (on("Pendulum-v1", "sac", {}, rescaled), {}, r"action space has Box\(-2.0, 2.0"),
        (on("Pendulum-v1", "bc", {}), {"train.dataset": "theirs/tset-v0"}, "Did you mean 'theirs/test-v0'"),
        (on("Pendulum-v1", "bc", {}), {"train.dataset": None}, "learns from train.dataset, which is missing"),
        (on("Pendulum-v1", "bc", {}, workers=1), {}, "no use for workers"),
        (on("Pendulum-v1", "ppo", {}), {}, "algorithm: bc"),
    ]:
        with pytest.raises(InputError, match=message):
            train(settings, overrides, run_dir=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.long
def test_a_key_that_minari_cannot_store_is_refused(tmp_path):
    run = train(task("Nested", kwargs={"actions": "mixed"}, steps=32), run_dir=tmp_path / "run").run_dir
    with pytest.raises(InputError, match="can't store the key 7"):
        evaluate(run, dataset="ours-v0")


@pytest.mark.long
def test_a_relative_folder_of_datasets_takes_a_recording(tmp_path, monkeypatch):
    run = train(config(steps=32), run_dir=tmp_path / "run").run_dir
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", "near")
    result = evaluate(run, episodes=2, dataset="ours/test-v0")
    assert [episode.rewards.sum() for episode in minari.load_dataset("ours/test-v0")] == pytest.approx(result.returns)


def test_a_recording_names_a_plain_environment_without_making_another(tmp_path, monkeypatch):
    run = train(config(env_settings={"name": "CartPole-v1"}, steps=32), run_dir=tmp_path / "run").run_dir
    made, make = [], gym.make
    monkeypatch.setattr(gym, "make", lambda *args, **kwargs: made.append(args) or make(*args, **kwargs))
    evaluate(run, episodes=1, dataset="ab/cd/pole-v0")
    assert len(made) == 1
    assert minari.load_dataset("ab/cd/pole-v0").recover_environment().spec.id == "CartPole-v1"
    assert list(minari.list_local_datasets()) == ["ab/cd/pole-v0"]

    def fill_the_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(SaveError, match="No space left"):
        evaluate(run, episodes=1, dataset="ab/cd/pole-v1")
    assert {path.name for path in (tmp_path / "datasets/ab/cd").iterdir() if path.is_dir()} == {"pole-v0"}


def test_a_dataset_trains_without_its_metadata_and_what_it_names_is_never_called(tmp_path):
    file = collected("CartPole-v1", lambda _: 0, 40).storage.data_path / "metadata.json"
    kept = {key: json.loads(file.read_text())[key] for key in ("total_episodes", "total_steps", "data_format")}
    spec = EnvSpec("Theirs-v0", "os:makedirs", kwargs={"name": str(tmp_path / "called")})
    file.write_text(json.dumps({**kept, "env_spec": spec.to_json()}))
    assert train(on("CartPole-v1", "bc", BC, steps=32), run_dir=tmp_path / "run").finished
    assert not (tmp_path / "called").exists()
    for damaged in "{}", "{", "[]":
        file.write_text(damaged)
        with pytest.raises(InputError, match="theirs/test-v0 can't be used"):
            train(on("CartPole-v1", "bc", BC), run_dir=tmp_path / "damaged")


def test_a_dataset_that_has_changed_or_would_not_be_kept_is_refused(tmp_path):
    folder = collected("CartPole-v1", lambda _: 0, 40).storage.data_path
    with pytest.raises(InputError, match=r"Raise agent\.buffer_size to 42 "):
        train(
            on("CartPole-v1", "dqn", {"buffer_size": 40, "learning_starts": 0}, {"n_envs": 3}), run_dir=tmp_path / "q"
        )
    run = train(on("CartPole-v1", "bc", BC), run_dir=tmp_path / "run", hook=stop_at(64)).run_dir
    with h5py.File(folder / "main_data.hdf5", "a") as file:
        file["episode_0/observations"][0, 0] += 0.01
    with pytest.raises(InputError, match="has changed since this run last trained"):
        resume(run)


def test_the_advice_on_a_dataset_that_is_too_large_gives_one_that_fits(tmp_path, monkeypatch):
    dataset = collected("CartPole-v1", lambda observation: 0, 100)
    monkeypatch.setattr(reading, "too_large", lambda what, size: f"{what} are too many." if size > 2000 else None)
    with pytest.raises(InputError, match=r"minari\.split_dataset.*minari\.combine_datasets\(\[part\], new_id\)"):
        train(on("CartPole-v1", "bc", BC, steps=32), run_dir=tmp_path / "run")

    (part,) = minari.split_dataset(dataset, [4])
    minari.combine_datasets([part], "theirs/part-v0")
    settings = on("CartPole-v1", "bc", BC, steps=32)
    assert train(settings, ["train.dataset=theirs/part-v0"], run_dir=tmp_path / "run").finished


@pytest.mark.parametrize(("env", "turns"), [({"players": ["a"]}, [0, 1, 3]), ({"players": ["b"]}, [2])])
def test_a_turn_based_game_is_recorded_as_the_moves_of_the_runs_seat(env, turns, tmp_path):
    run = train(game("Relay", "Cheat", env=env, steps=12), run_dir=tmp_path / "run")
    evaluation = evaluate(run.run_dir, episodes=3, dataset="relay/cheat-v0")
    episodes = list(minari.load_dataset("relay/cheat-v0").iterate_episodes())
    assert [episode.rewards.sum() for episode in episodes] == evaluation.returns
    for episode in episodes:
        _, turn, cue = episode.observations[:-1].T
        assert (turn.tolist(), episode.actions.tolist()) == (turns, cue.tolist())
        assert episode.terminations[-1]
