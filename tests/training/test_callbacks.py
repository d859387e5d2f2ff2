from unittest import mock

import numpy as np
import pytest

from basic_model import Callback, InputError, TrainingError, evaluate, inspect_checkpoint, resume, train
from tests.helpers.agents import Gusts
from tests.helpers.envs import Windy
from tests.helpers.marks import long_for
from tests.helpers.outputs import column, curves, saved_variables, timeless_table
from tests.helpers.runs import AGENTS, ENVS, ROOT, config, stop_at, task

KINDS = {
    "in process": ({"wrappers": ["RecordEpisodeStatistics"]}, {}),
    "subprocesses": ({"subprocesses": True}, {}),
    "vector": ({"name": f"{ENVS}:windy_vector", "vectorized": True}, {}),
    "async vector": ({"name": f"{ENVS}:windy_vector", "vectorized": True, "kwargs": {"mode": "async"}}, {}),
    "workers": ({"n_envs": 1}, {"workers": 2}),
}


class Doing(Callback):
    def __init__(self, **handlers):
        vars(self).update(handlers)


@pytest.mark.filterwarnings("error:.*can't be put back")
@pytest.mark.parametrize("kind", long_for(KINDS, "async vector", "workers", "subprocesses", "vector"))
def test_calls_reach_every_environment_and_a_resumed_run_repeats_them(kind, tmp_path):
    settings = config("Windy", env_settings=KINDS[kind][0], **KINDS[kind][1])
    whole = train(settings, run_dir=tmp_path / "whole", callbacks=[Gusts()]).run_dir
    cut = train(settings, run_dir=tmp_path / "cut", callbacks=[Gusts()], hook=stop_at(192)).run_dir
    resume(cut, callbacks=[Gusts()])
    assert column(cut, "wind") == {step: step / 128 - 1 for step in range(64, 321, 64)}
    assert timeless_table(cut) == timeless_table(whole)
    np.testing.assert_equal(saved_variables(cut), saved_variables(whole))


def test_the_events_come_in_order_and_watching_changes_nothing(tmp_path):
    events = []
    watcher = Doing(
        on_start=lambda run: events.append(("start", run.step, run.call_envs("wind"))),
        on_batch=lambda run, batch: events.append(("batch", run.step, batch.size, run.agent.steps_done)),
        on_evaluation=lambda run, found: run.log("spread", found.std_return) or events.append(("eval", found.step)),
        on_end=lambda run: run.log("saved", evaluate(run.run_dir, episodes=1).step),
    )
    settings = config("Windy", env_settings={"normalize": True}, steps=64, eval_every=64)
    watched = train(settings, run_dir=tmp_path / "watched", callbacks=[watcher]).run_dir
    assert events == [("start", 0, [0, 0]), ("batch", 32, 32, 0), ("batch", 64, 32, 32), ("eval", 64)]
    assert (curves(watched)["saved"], list(column(watched, "spread"))) == ([(64, 64)], [64])
    np.testing.assert_equal(saved_variables(watched), saved_variables(train(settings, run_dir=tmp_path / "b").run_dir))


def test_a_call_in_on_start_reaches_the_first_episodes(tmp_path):
    shorten = Doing(on_start=lambda run: run.call_envs("set_wrapper_attr", "_max_episode_steps", 2))
    limit = {"wrappers": [{"name": "TimeLimit", "kwargs": {"max_episode_steps": 9}}]}
    train(config(env_settings=limit, steps=64), run_dir=tmp_path, callbacks=[shorten])
    assert column(tmp_path, "episode/length") == {64: 2}


@pytest.mark.long
def test_one_in_a_config_is_stored_and_a_missing_one_keeps_its_state(tmp_path):
    entry = {"name": f"{AGENTS}:Gusts", "kwargs": {"first": 2}}
    run = train(config("Windy", callbacks=[entry]), run_dir=tmp_path, hook=stop_at(64)).run_dir
    resume(run, hook=stop_at(128))
    resume(run, ["train.callbacks=[]"], hook=stop_at(192))
    resume(run, {"train.callbacks": [Gusts]})
    assert column(run, "gusts") == {64: 2, 128: 4, 256: 6, 320: 8}
    assert column(run, "wind")[320] == 0


def test_a_run_does_not_lose_its_curriculum_unasked_but_may_lose_an_observer(tmp_path):
    observer = Doing(on_batch=lambda run, _: run.log("episode/return", -7))
    train(config("Windy"), run_dir=tmp_path, callbacks=[Gusts(), observer], hook=stop_at(64))
    assert column(tmp_path, "callback/episode/return") == {64: -7}
    with pytest.raises(InputError, match=r"Gusts, which changes its environments.*train\.callbacks=\[\]"):
        resume(tmp_path, callbacks=[observer])
    with pytest.warns(UserWarning, match="had the callback Doing, and goes on without it"):
        assert resume(tmp_path, callbacks=[Gusts()]).finished


def test_stop_saves_and_stops(tmp_path):
    result = train(config(), run_dir=tmp_path, callbacks=[Doing(on_batch=lambda run, _: run.stop())])
    assert (result.step, result.finished, inspect_checkpoint(tmp_path).step) == (32, False, 32)


@pytest.mark.parametrize(
    ("subprocesses", "act", "error", "message"),
    [
        (False, lambda run: run.call_envs("set_wnd", 1), InputError, "Windy has no 'set_wnd'. Did you mean 'set_wind'"),
        pytest.param(True, lambda run: run.call_envs("break_down"), TrainingError, "fan broke", marks=pytest.mark.long),
        (False, lambda run: run.log("many", [1, 2]), InputError, "Give one number"),
        (False, lambda run: run.log("step", 1), InputError, "another name"),
    ],
)
def test_a_failing_callback_loses_nothing(subprocesses, act, error, message, tmp_path):
    settings = config("Windy", env_settings={"subprocesses": subprocesses})
    with pytest.raises(error, match=message):
        train(settings, run_dir=tmp_path, callbacks=[Doing(on_batch=lambda run, _: act(run))])
    assert inspect_checkpoint(tmp_path).step == 32


@pytest.mark.long
def test_an_async_vector_goes_on_after_failed_calls(tmp_path):
    def fail(run, _):
        with pytest.raises(InputError, match=r"Windy has no 'set_wnd'\. Did you mean 'set_wind'"):
            run.call_envs("set_wnd", 1)
        with pytest.raises(TrainingError, match="ArithmeticError: the fan broke"):
            run.call_envs("break_down")
        assert run.call_envs("gust") == [run.step / 128] * 2

    settings = config("Windy", env_settings=KINDS["async vector"][0], steps=64)
    assert train(settings, run_dir=tmp_path, callbacks=[Doing(on_batch=fail)]).finished


def test_habits_from_elsewhere_are_told(tmp_path):
    for callbacks, message in [
        ([Gusts], r"Make one: Gusts\(\)"),
        ([print], "goes as hook="),
        ([Doing(on_evaluate=print)], "never calls Doing.on_evaluate. Did you mean 'on_evaluation'"),
    ]:
        with pytest.raises(InputError, match=message):
            train(config(), run_dir=tmp_path / "refused", callbacks=callbacks)
    with pytest.raises(InputError, match=r"callbacks=\[…\]"):
        train(config(callbacks=[Gusts()]), run_dir=tmp_path / "refused")
    assert not list(tmp_path.iterdir())
    habits = Doing(_on_step=print, on_batch=lambda run, _: False)
    with pytest.warns(UserWarning) as caught:
        train(config("Windy", steps=32), run_dir=tmp_path / "run", callbacks=habits)
    assert all(any(text in str(w.message) for w in caught) for text in ("never calls Doing._on_step", "run.stop()"))


@pytest.mark.long
def test_a_game_is_reached_and_a_compiled_environment_says_why_not(tmp_path):
    seen = []
    asking = Doing(on_start=lambda run: seen.extend(run.call_envs("possible_agents")))
    train(task("Leaving", steps=32), run_dir=tmp_path / "game", callbacks=[asking])
    assert seen == [["a", "b", "late", "never"]] * 2
    with pytest.raises(InputError, match="is compiled into the graph"):
        train(ROOT / "examples/point_mass.yaml", run_dir=tmp_path / "compiled", callbacks=[asking])


@pytest.mark.long
def test_a_call_that_cannot_be_repeated_does_not_cost_the_run(tmp_path):
    def ask(run, _):
        run.call_envs("set_wrapper_attr", "shared", shared)
        assert all(item is not shared for item in run.call_envs("shared", repeat_on_resume=False))
        run.call_envs("gust")

    shared = []
    train(config("Windy"), run_dir=tmp_path, callbacks=[Doing(on_batch=ask)], hook=stop_at(64))
    with pytest.warns(UserWarning) as caught, mock.patch.object(Windy, "gust", property()):
        assert resume(tmp_path, ["train.callbacks=[]"]).finished
    assert {str(w.message).split()[3] for w in caught if "can't be repeated" in str(w.message)} == {"gust"}


class Patient(Callback):
    """It declares nothing, and keeps the run."""

    def __init__(self, patience):
        self.patience, self.scores = patience, []

    def on_start(self, run):
        self.run = run

    def on_evaluation(self, run, evaluation):
        self.scores.append(evaluation.mean_return)
        self.best = max(self.scores)


def test_what_a_callback_has_changed_comes_back_and_its_arguments_may_differ(tmp_path):
    first, second = Patient(1), Patient(5)
    train(config(eval_every=64), run_dir=tmp_path, callbacks=[first], hook=stop_at(128))
    resume(tmp_path, callbacks=[second], hook=stop_at(192))
    assert second.scores == list(column(tmp_path, "eval/return").values())
    assert (len(second.scores), second.best, second.patience, second.run.step) == (3, max(second.scores), 5, 192)


@pytest.mark.parametrize("kind", long_for(["in process", "subprocesses", "workers"], "subprocesses", "workers"))
def test_a_callback_that_only_reads_the_environments_may_be_left_out(kind, tmp_path):
    reader = Doing(on_batch=lambda run, _: run.log("wind", run.call_envs("get_wrapper_attr", "wind")[0]))
    settings = config("Windy", env_settings=KINDS[kind][0], steps=128, **KINDS[kind][1])
    train(settings, run_dir=tmp_path, callbacks=[reader], hook=stop_at(64))
    with pytest.warns(UserWarning, match="had the callback Doing, and goes on without it"):
        assert resume(tmp_path).finished
