import pytest
from hypothesis import given
from hypothesis import strategies as st

from basic_model import InputError, load_config, shipped_configs
from basic_model.configuration.config import read_config
from basic_model.training.config import RunConfig
from utility.yaml_op import save_args


def checked(source, overrides=()):
    return RunConfig.checked(read_config(source, overrides))


def write(folder, name, text):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    return folder / name


@pytest.mark.parametrize("name", shipped_configs())
def test_shipped_configs_are_valid(name):
    assert checked(name).agent.learning_rate > 0


@pytest.mark.parametrize("steps", ["1e6", "1_000_000", "1.0e+6", "'1000000'"])
def test_counts_may_be_spelt_as_people_do(steps):
    assert repr(checked("ppo_cartpole", [f"train.steps={steps}"]).train.steps) == "1000000"


@pytest.mark.parametrize("nothing", ["None", "null", "~"])
def test_an_optional_setting_can_be_unset(nothing):
    assert checked("ppo_cartpole", [f"agent.clip_norm={nothing}"]).agent.clip_norm is None


def test_extends_and_overrides_merge_key_by_key(tmp_path):
    write(tmp_path, "base/a.yaml", "extends: ppo_cartpole\nenv: {kwargs: {one: 1, two: 2}}\nagent: {network: net.py:f}")
    path = write(tmp_path, "b.yaml", "extends: base/a.yaml\nagent:\n  gamma: 0.5\ntrain:")
    merged = load_config(path, ["env.kwargs.two=3", "agent.hidden=[8, 8]"])
    assert merged["env"] == {"name": "CartPole-v1", "n_envs": 8, "kwargs": {"one": 1, "two": 3}}
    assert [merged["agent"][key] for key in ("gamma", "gae_lambda", "hidden")] == [0.5, 0.8, [8, 8]]
    assert merged["agent"]["network"] == f"{tmp_path / 'base' / 'net.py'}:f"


def test_a_file_may_extend_the_shipped_config_of_its_own_name(tmp_path):
    assert load_config(write(tmp_path, "ppo_cartpole.yaml", "extends: ppo_cartpole")) == load_config("ppo_cartpole")


def test_a_circle_or_an_endless_chain_of_extends_is_refused(tmp_path):
    write(tmp_path, "a.yaml", "extends: b.yaml")
    with pytest.raises(InputError, match=r"a\.yaml, line 1: extends goes in a circle \(b.yaml -> a.yaml -> b.yaml\)"):
        load_config(write(tmp_path, "b.yaml", "extends: a.yaml"))
    for number in range(20):
        write(tmp_path, f"{number}.yaml", f"extends: {number + 1}.yaml")
    with pytest.raises(InputError, match="more than 16 files"):
        load_config(tmp_path / "0.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train:\n  stpes: 5", "line 3: Unknown setting 'train.stpes'. Did you mean 'steps'"),
        ("agent:\n  lr_decay: linaer", "line 3: agent.lr_decay must be.*Did you mean 'linear'"),
        ("env:\n  normalize: reward", "line 3: .*Did you mean 'rewards'"),
        ("agnet: {}", "line 2: Unknown section 'agnet'. Did you mean 'agent'"),
        ("env: CartPole-v1", "line 2: env must hold indented"),
        ("train: {steps: 1.5}", "line 2: train.steps must be a whole number"),
        ("train: {steps: true}", "whole number"),
        ("agent: {gamma: .nan}", "must be a number"),
        ("agent: {hidden: [64, 0]}", "at least 1"),
        ("env: {name: 2048}", "Put it in quotes"),
        ("env: {wrappers: [{nme: x}]}", "Did you mean 'name'"),
    ],
)
def test_a_bad_setting_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"mine\.yaml.*{message}"):
        checked(write(tmp_path, "mine.yaml", f"extends: ppo_cartpole\n{text}"))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.sed=1", "The override train.sed: Unknown setting.*'seed'"),
        ("learning_rate=1", "did you mean 'agent.learning_rate'"),
        ("trian.seed=1", "The override trian.seed: Unknown section.*'train'"),
        ("train.steps.x=1", "whole number"),
        ("agent.gamma=0,99", "The override agent.gamma.*comma"),
        ("agent..gamma=1", "isn't the name of a setting"),
    ],
)
def test_a_bad_override_is_refused(override, message):
    with pytest.raises(InputError, match=message):
        load_config("ppo_cartpole", [override])


@given(
    st.fixed_dictionaries(
        {},
        optional={
            "agent.learning_rate": st.floats(0, 10),
            "agent.clip_norm": st.none() | st.floats(1e-30, 1e30),
            "agent.hidden": st.lists(st.integers(1, 999), max_size=3),
            "env.normalize": st.sampled_from([True, False, "rewards"]),
            "env.log_info": st.lists(st.text(), max_size=2),
            "train.steps": st.integers(1, 2**62),
        },
    )
)
def test_a_stored_config_resolves_to_itself(tmp_path, changes):
    first = checked("ppo_cartpole", changes).sections
    save_args(first, filename=tmp_path / "config.yaml")
    again = checked(tmp_path / "config.yaml").sections
    assert again == first
    assert all(again[key.split(".")[0]][key.split(".")[1]] == value for key, value in changes.items())


def test_wrappers_leave_a_shipped_configs_atari_on():
    for wrappers in [], ["FrameStackObservation"], ["RecordEpisodeStatistics"]:
        assert load_config("ppo_pong", {"env.wrappers": wrappers})["env"]["atari"]


def test_each_key_has_the_layer_that_last_set_it(tmp_path):
    base = write(tmp_path, "base.yaml", "extends: ppo_cartpole\ntrain: {keep: 2, seed: 1, sed: 1}")
    config = read_config({"extends": str(base), "train": {"seed": 2, "sed": 2}}, ["train.steps=5", "env.kwargs.a=1"])
    keys = "train.workers", "env.name", "train.keep", "train.seed", "train.steps", "env.kwargs.a"
    assert list(map(config.layer, keys)) == [-1, 0, 1, 2, 3, 3]
    with pytest.raises(InputError, match=r"^Unknown setting 'train.sed'"):
        RunConfig.checked(config)


def test_an_override_is_not_blamed_for_a_mistake_beside_it_in_a_dict():
    written = {"env": {"name": "CartPole-v1"}, "agent": {"algorithm": "ppo"}, "train": {"sed": 1}}
    with pytest.raises(InputError, match=r"^Unknown setting 'train.sed'"):
        RunConfig.checked(read_config(written, ["train.steps=10"]))


def test_an_override_of_null_removes_all_of_the_environments_arguments():
    config = {"extends": "ppo_pendulum", "env": {"kwargs": {"g": 3}}}
    assert load_config(config, ["env.name=MountainCarContinuous-v0", "env.kwargs=null"])["env"]["kwargs"] == {}


def test_a_mistake_is_told_where_the_value_that_counts_was_written(tmp_path):
    base = write(tmp_path, "base.yaml", "extends: ppo_cartpole\nenv:\n  kwargs:\n    a: {b: 1}\n    c: 2")
    config = read_config(base, ["env.kwargs.a=3"])
    assert config.located("env.kwargs.a.x", "Bad.") == "The override env.kwargs.a: Bad."
    assert config.located("env.kwargs.c", "Bad.") == f"{base}, line 5: Bad."
    assert [config.is_overridden(key) for key in ("env.kwargs.a", "env.kwargs.c", "env.kwargs")] == [True, False, False]


def test_a_list_of_one_name_needs_no_brackets():
    config = checked("ppo_cartpole", ["env.players=adversary_*", "env.wrappers=FlattenObservation", "env.log_info=won"])
    assert (config.env.players, config.env.log_info) == (["adversary_*"], ["won"])
    assert [wrapper.name for wrapper in config.env.wrappers] == ["FlattenObservation"]
    assert checked("ppo_cartpole", ["train.eval_env.players=[0, b]"]).eval_env.players == ["0", "b"]
    assert checked("ppo_cartpole", ["env.players=a", "train.eval_env.players=null"]).eval_env.players == []
    with pytest.raises(InputError, match=r"env.log_info must be a list"):
        checked("ppo_cartpole", ["env.log_info=won,lost"])
