"""Settings without effect are refused or named, and sizes that can't fit are refused."""

import re
import warnings

import pytest

from basic_model import InputError, load_config, resume, shipped_configs, train
from basic_model.configuration.config import read_config
from basic_model.envs.kinds import open_environments
from basic_model.rl.learner import Learner
from basic_model.training.building import AgentPlan, build_agent
from basic_model.training.config import RunConfig
from basic_model.training.setting_checks import check_local_workers, check_settings


def said_of(source, *overrides):
    config = RunConfig.checked(read_config(source, overrides))
    with (
        open_environments(config.env, 1) as environments,
        build_agent(config, AgentPlan().spaces_for(environments), AgentPlan()) as agent,
        warnings.catch_warnings(record=True, action="always") as caught,
    ):
        check_settings(config, Learner(agent), is_new=True)
    return "\n".join(str(item.message) for item in caught)


@pytest.mark.parametrize(
    ("config", "overrides"),
    [
        ("ppo_cartpole", "agent.momentum=0.5 agent.damping=0.1 agent.decay_rate=0.5 agent.wd_pattern=kernel"),
        ("ppo_cartpole", "agent.sequence_length=8 agent.network=nature train.init_partial=true"),
        ("sac_pendulum", "agent.priority_correction=0.9 agent.min_lr=1e-5 agent.decay_steps=9"),
        ("acktr_cartpole", "agent.beta1=0.5 agent.hidden_size=256"),
    ],
)
def test_a_setting_that_others_switch_off_is_refused(config, overrides):
    with pytest.raises(InputError) as refusal:
        said_of(config, *overrides.split())
    assert set(re.findall(r"(\S+) has no effect", str(refusal.value))) == set(re.findall(r"(\S+)=", overrides))


def test_one_that_is_left_over_from_an_earlier_config_or_a_stored_run_is_not(tmp_path):
    own = {"extends": "dqn_cartpole", "agent": {"optimizer": "rmsprop", "momentum": 0.5, "hidden": [2]}}
    short = ["train.steps=32", "train.eval_every=0", "agent.target_every=16", "agent.learning_starts=16"]
    short += ["agent.n_steps=16", "agent.updates_per_step=0.1", "train.threads=1"]
    with warnings.catch_warnings(action="error", category=UserWarning):
        train(own, [*short, "agent.optimizer=adam", "agent.noisy=true"], run_dir=tmp_path)
        with pytest.raises(InputError, match=r"agent\.damping has no effect"):
            resume(tmp_path, ["train.steps=48", "agent.damping=0.5"])
        assert resume(tmp_path).finished
        assert said_of(load_config(tmp_path / "config.yaml")) == ""
        with pytest.raises(InputError, match=r"agent\.momentum has no effect"):
            said_of(tmp_path / "config.yaml", "agent.momentum=0.7")


def test_a_config_that_writes_out_every_setting_is_checked_like_any_other():
    written_out = RunConfig.checked(read_config("ppo_cartpole", ["agent.momentum=0.5"])).sections
    with pytest.raises(InputError, match=r"agent\.momentum has no effect"):
        said_of(written_out)
    assert said_of(written_out, "train.left_over=[agent.momentum]") == ""


def test_an_ablation_that_turns_a_feature_off_is_only_told():
    assert "sequence_length has no effect" in said_of("ppo_cartpole", "agent.memory=0", "agent.sequence_length=8")


@pytest.mark.parametrize(
    ("config", "overrides"),
    [
        ("ppo_cartpole", "agent.log_std=-1 env.channels=last agent.epsilon=0.2 agent.batch_size=4096"),
        ("dqn_acrobot", "agent.epsilon=0.1 agent.target_every=1e9 agent.learning_starts=1e9"),
    ],
)
def test_a_setting_without_effect_is_named(config, overrides):
    said = said_of(config, *overrides.split())
    assert {line.split(": ")[1].split()[0] for line in said.splitlines()} == {
        item.split("=")[0] for item in overrides.split()
    }


@pytest.mark.parametrize(
    "name", [name for name in shipped_configs() if name.endswith(("cartpole", "pendulum", "acrobot"))]
)
def test_the_shipped_configs_have_none(name):
    assert said_of(name) == ""


@pytest.mark.parametrize(
    ("config", "override"),
    [
        ("ppo_cartpole", "agent.n_steps=1e13"),
        ("acktr_cartpole", "agent.hidden=[1e10,1e10]"),
        ("acktr_cartpole", "agent.hidden=[1e7]"),
        ("td3_pendulum", "agent.batch_size=1e13"),
        ("dqn_cartpole", "agent.updates_per_step=1e12"),
        ("dqn_cartpole", "agent.buffer_size=1e12"),
    ],
)
def test_a_size_that_cannot_fit_is_refused_by_name(config, override, tmp_path):
    with pytest.raises(InputError, match=f"GB of memory.*Lower.*{override.partition('=')[0]}"):
        train(config, [override, "train.steps=1e12"], run_dir=tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_more_workers_than_one_machine_holds_are_refused():
    with pytest.raises(InputError, match=r"GB of memory.*Lower train.workers"):
        check_local_workers(10**7)


@pytest.mark.parametrize(
    ("config", "overrides", "named", "updates"),
    [
        ("ppo_cartpole", "agent.lr_decay=exponential agent.decay_rate=0.5", "decay_steps", 7820),
        ("dqn_cartpole", "agent.lr_decay=piecewise agent.lr_points=[[0,1e-3],[5e4,0]]", "lr_points", 24588),
    ],
)
def test_a_schedule_in_environment_steps_is_pointed_out(config, overrides, named, updates):
    assert re.search(f"agent.{named} counts gradient updates.* about {updates:,}", said_of(config, *overrides.split()))


def test_a_warm_up_that_never_ends_is_refused_unless_the_run_was_shortened():
    with pytest.raises(InputError, match=r"agent.warmup_step counts gradient updates.* about 40\."):
        said_of("ppo_cartpole", "train.steps=512", "agent.warmup_step=500")
    assert "about 40." in said_of({"extends": "ppo_cartpole", "agent": {"warmup_step": 500}}, "train.steps=512")


@pytest.mark.parametrize("overrides", ["agent.lr_decay=constant", "agent.warmup_step=100 agent.decay_steps=7820"])
def test_a_schedule_that_fits_is_not(overrides):
    assert said_of("ppo_cartpole", *overrides.split()) == ""
