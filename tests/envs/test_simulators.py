import copy
import warnings
from contextlib import closing

import imageio.v2 as imageio
import numpy as np
import pytest

from basic_model import InputError, evaluate, resume, train
from basic_model.configuration.sections import EnvSettings, WrapperSettings
from basic_model.envs.atari import vector as atari
from basic_model.envs.kinds import open_environments
from scripts.benchmarks.scores import MORE_EPISODES, SCORES
from tests.helpers.models import assert_same
from tests.helpers.outputs import saved_variables, timeless_table
from tests.helpers.runs import command, stop_at

ON_POLICY = {"agent.n_steps": 100, "env.n_envs": 2, "agent.n_epochs": 1, "agent.batch_size": 100}
OFF_POLICY = {"agent.learning_starts": 1100, "agent.buffer_size": 1000, "agent.n_steps": 4, "agent.batch_size": 8}


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("ppo_lunarlander", ON_POLICY),
        ("ppo_halfcheetah", ON_POLICY | {"env.kwargs.max_episode_steps": 250}),
        ("sac_halfcheetah", OFF_POLICY),
        ("ppo_pong", ON_POLICY | {"env.kwargs.max_episode_steps": 1000}),
        ("dqn_pong", OFF_POLICY | {"env.n_envs": 1}),
    ],
)
def test_a_real_simulator_trains_and_resumes_exactly_in_a_later_episode(name, overrides, tmp_path):
    overrides = overrides | {"train.steps": 1400, "train.log_every": 200, "train.eval_every": 0}
    whole = train(name, overrides, run_dir=tmp_path / "whole").run_dir
    stopped = train(name, overrides, run_dir=tmp_path / "stopped", hook=stop_at(1200)).run_dir
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*can't be put back")
        resume(stopped)
    assert_same(saved_variables(stopped), saved_variables(whole))
    assert timeless_table(stopped) == timeless_table(whole)
    assert evaluate(stopped, episodes=1).step == 1400


@pytest.mark.long
@pytest.mark.parametrize("name", ["ppo_taxi", "ppo_blackjack", "ppo_minigrid", "ppo_spread", "ppo_cartpole_vector"])
def test_a_shipped_config_reaches_its_score_across_a_stop(name, tmp_path):
    train(name, run_dir=tmp_path, hook=stop_at(20_000))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*can't be put back")
        resume(tmp_path)
    assert evaluate(tmp_path, episodes=MORE_EPISODES.get(name, 100)).mean_return >= SCORES[name][1]


@pytest.mark.long
def test_ales_vector_comes_back_after_it_has_been_seeded_again(monkeypatch):
    monkeypatch.setattr(atari, "_STEPS_BETWEEN_SEEDINGS", 300)
    settings = EnvSettings(name="ALE/Breakout-v5", atari=True)
    actions = np.random.default_rng(0).integers(4, size=(1000, 3))
    with closing(atari.AleVector(settings, 3)) as games, closing(atari.AleVector(settings, 3)) as others:
        games.reset([1, 2, 3])
        for row in actions[:700]:
            games.step(row)
        state = copy.deepcopy(games.get_state())
        assert not {1, 2, 3} & set(state["seeds"])
        assert others.set_state(state).lost is None
        for row in actions[700:]:
            assert np.array_equal(games.step(row).observation, others.step(row).observation)


@pytest.mark.long
@pytest.mark.parametrize("wrappers", [[], ["RecordEpisodeStatistics"]], ids=["vector", "singles"])
def test_atari_logs_whole_games_with_raw_scores_and_can_be_filmed(wrappers, tmp_path):
    changes = {"env.name": "ALE/SpaceInvaders-v5", "env.atari": True, "env.wrappers": wrappers, "train.steps": 2000}
    rows = []
    train("ppo_pong", ON_POLICY | changes | {"train.log_every": 200}, run_dir=tmp_path / "run", hook=rows.append)
    games = [row for row in rows if "episode/return" in row]
    assert games and all(row["episode/return"] % 2.5 == 0 and row["episode/length"] > 250 for row in games)
    evaluate(tmp_path / "run", episodes=1, video=tmp_path / "game.mp4")
    assert imageio.get_reader(tmp_path / "game.mp4").count_frames() > 250


@pytest.mark.long
def test_envpool_follows_the_seed():
    settings, seen = EnvSettings("envpool:make_gymnasium", kwargs={"task_id": "CartPole-v1"}, vectorized=True), []
    for seed in 1, 1, 5:
        with open_environments(settings, 2) as pool:
            pool.reset([seed, seed + 1])
            seen.append(pool.observation.tolist())
    assert seen[0] == seen[1] != seen[2]


@pytest.mark.long
def test_envpool_learns_and_resumes_exactly(tmp_path):
    pool = {"env.name": "envpool:make_gymnasium", "env.kwargs.task_id": "CartPole-v1", "train.steps": 30_000}
    whole = train("ppo_cartpole_vector", pool, run_dir=tmp_path / "whole").run_dir
    resume(train("ppo_cartpole_vector", pool, run_dir=tmp_path / "stopped", hook=stop_at(10_000)).run_dir)
    assert_same(saved_variables(tmp_path / "stopped"), saved_variables(whole))
    assert evaluate(whole).mean_return > 200


@pytest.mark.long
def test_the_wrappers_that_a_refusal_names_make_unequal_players_fit(tmp_path):
    game = {"env.name": "mpe2.simple_speaker_listener_v4:parallel_env", "env.n_envs": 2, "train.steps": 400}
    wrappers = []
    for advised in "supersuit:pad_observations_v0", "supersuit:pad_action_space_v0":
        with pytest.raises(InputError, match=advised):
            train("ppo_spread", game | {"env.wrappers": wrappers}, run_dir=tmp_path / "refused")
        wrappers.append(advised)
    train("ppo_spread", game | {"env.wrappers": wrappers}, run_dir=tmp_path / "padded")
    assert evaluate(tmp_path / "padded", episodes=2).mean_length == 25


@pytest.mark.long
def test_an_atari_run_ends_without_a_report_of_leaked_emulators(tmp_path):
    done = command("train", "ppo_pong", "train.steps=256", "env.n_envs=2", "train.eval_every=0", "--run-dir", tmp_path)
    assert done.returncode == 0, done.stderr
    assert "leaked" not in done.stderr


@pytest.mark.long
@pytest.mark.parametrize("wrappers", [[], [WrapperSettings("RecordEpisodeStatistics")]], ids=["vector", "singles"])
def test_atari_serves_each_life_and_comes_back_right_after_a_lost_one(wrappers):
    settings, still = EnvSettings("ALE/Breakout-v5", atari=True, wrappers=wrappers), np.zeros(2, int)
    with open_environments(settings, 2) as games, open_environments(settings, 2) as restored:
        games.reset([0, 1])
        assert any(games.step(still).terminated[0] for _ in range(200))
        assert restored.set_state(copy.deepcopy(games.get_state())).lost is None
        steps = [(games.step(still), restored.step(still)) for _ in range(400)]
    assert all(np.array_equal(one.observation, other.observation) for one, other in steps)
    assert np.any([one.unshaped.terminated for one, _ in steps], axis=0).all()


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "kwargs"),
    [("ALE/SpaceInvaders-v5", {}), ("ale_py.vector_env:AtariVectorEnv", {"game": "space_invaders"})],
)
def test_ales_vector_without_env_atari_clips_only_what_is_learned_from(name, kwargs):
    with open_environments(EnvSettings(name, kwargs=kwargs, vectorized=True), 1) as games:
        games.reset([0])
        steps = [games.step(np.ones(1, int)) for _ in range(300)]
    scores = [step.unshaped.reward[0] for step in steps]
    assert max(scores) >= 5 and [step.reward[0] for step in steps] == np.sign(scores).tolist()


@pytest.mark.long
def test_atari_is_not_preprocessed_twice():
    with pytest.raises(InputError, match=r"set env\.atari: false"):
        open_environments(EnvSettings("ALE/Pong-v5", atari=True, wrappers=[WrapperSettings("AtariPreprocessing")]), 1)
