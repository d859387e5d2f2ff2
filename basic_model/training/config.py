"""`RunConfig`: a config that has been checked, once, with the typed settings of each part of a run."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self, TypeVar

from basic_model.agents import AGENTS
from basic_model.configuration import user_code, variables
from basic_model.configuration.arguments import as_written
from basic_model.configuration.config import SECTIONS, Config, ConfigSource, Overrides, read_config
from basic_model.configuration.foreign_names import NOT_FOR_A_MODEL, OF_A_MODEL, translation
from basic_model.configuration.object_reference import ObjectReference
from basic_model.configuration.sections import EnvSettings, TrainSettings
from basic_model.configuration.settings import (
    Problem,
    Problems,
    SettingError,
    declaration,
    former_values,
    parse_good_settings,
    setting_names,
)
from basic_model.configuration.yaml_writer import plain_data
from basic_model.graph.devices import let_gpu_memory_grow
from basic_model.storage import migrations
from basic_model.support.errors import InputError, suggest
from basic_model.support.quiet_import import import_tensorflow
from basic_model.training.eval_env import evaluation_settings, with_usual_opponents

# Importing this module loads no TensorFlow.
if TYPE_CHECKING:
    from basic_model.envs.environments import Environments
    from basic_model.rl.agent import Agent

Settings = TypeVar("Settings")


@dataclass(frozen=True)
class RunConfig:
    """The settings of a run. `checked` makes one."""

    # The config as its files and overrides have it, which knows where each value was written.
    written: Config
    env: EnvSettings
    # The same with `train.eval_env` over it.
    eval_env: EnvSettings
    train: TrainSettings
    # The agent's short name or the reference to its class, that class, and an instance of its `Settings`.
    algorithm: str
    agent_class: "type[Agent]"
    agent: object
    # As in `Environments`.
    players: int = 1
    has_all_seats: bool = False
    # Whether `env.action_mask` was left unset, and the first reset showed no masks.
    found_no_masks: bool = False
    # Whether the user has given `trust`, which then holds for a run that plays the opponents too.
    trusts_opponents: bool = False
    # Whether the opponents get their weights from the checkpoint that is being resumed.
    has_saved_opponents: bool = False

    @classmethod
    def checked(cls, written: Config, *, is_stored: bool = False, agent_class: "type[Agent] | None" = None) -> Self:
        """Parse a config, or raise one InputError with all its mistakes. It imports TensorFlow and the agent's code.

        A stored config's environment isn't looked for, and a setting that it lacks takes the value of `formerly`.
        """
        _refuse_plain_model(written)
        # Importing the user's code may open a GPU already.
        let_gpu_memory_grow()
        parser = _Parser(written, is_stored)
        with parser.problems.gathering():
            algorithm = algorithm_of(written)
            agent_class = agent_class or _agent_class(algorithm)
            parser.classes["agent"] = agent_class.Settings
        env, eval_env, train = parser.env_and_train()

        agent = None
        if agent_class:
            agent = parser.section("agent", agent_class.Settings, agent_class)
        if agent_class and train:
            with parser.problems.gathering():
                _check_dataset(train, agent_class)
        # With no other mistake, making the environment will tell, and its code may import only in another process.
        if env and parser.problems.found and not is_stored:
            from basic_model.envs.references import check_references

            with parser.problems.gathering():
                check_references(env)

        parser.refuse_any()
        assert env and eval_env and train and agent_class
        return cls(written, env, eval_env, train, algorithm, agent_class, agent)

    def with_findings(self, environments: "Environments") -> Self:
        """The config with what only the environments could tell."""
        has_masks = environments.has_masks
        config = replace(
            self,
            players=environments.players,
            has_all_seats=environments.has_all_seats,
            found_no_masks=bool(environments.early_reset_seeds) and not has_masks,
        )
        if self.env.action_mask is not None:
            return config
        written = self.written.overridden({"env.action_mask": has_masks})
        env = replace(self.env, action_mask=has_masks)
        eval_env = evaluation_settings(written) if self.train.eval_env else with_usual_opponents(env)
        return replace(config, written=written, env=env, eval_env=eval_env)

    @property
    def total_envs(self) -> int:
        """The columns of a rollout: all players of all environments, on all workers."""
        if self.agent_class.learns_from_dataset:
            return 1
        return self.env.n_envs * self.players * max(self.train.workers, 1)

    @property
    def settings(self) -> dict[str, Any]:
        """The dataclass of each section."""
        return {"env": self.env, "agent": self.agent, "train": self.train}

    @property
    def sections(self) -> dict[str, Any]:
        """Plain data with every default written out, so that a later change of a default doesn't reach the run."""
        sections = {}
        for section, settings in self.settings.items():
            fields = dataclasses.asdict(settings)
            values = plain_data({name: fields[name] for name in setting_names(settings)})
            # A default isn't part of what was written, so a `${` in it is plain text.
            defaults = {name: value for name, value in values.items() if name not in self.written.data[section]}
            sections[section] = values | variables.escaped(defaults)
        sections["agent"] = {"algorithm": plain_data(self.algorithm), **sections["agent"]}
        return sections

    @property
    def sections_to_store(self) -> dict[str, Any]:
        """As `sections`, but a number or a choice that was read from a variable is `${NAME}` too, as text is there."""
        sections = self.sections
        for section, name in self._converted_variables():
            sections[section][name] = plain_data(self.written.data[section][name])
        return sections

    def variables_to_record(self, adjustable: bool) -> dict[str, str]:
        """The values behind the numbers and choices of the settings that are adjustable, or that aren't."""
        values: dict[str, str] = {}
        for section, name in self._converted_variables():
            is_adjustable = bool(declaration(type(self.settings[section]), name).get("adjustable"))
            if is_adjustable == adjustable:
                values |= variables.values_in(self.written.data[section][name])
        return values

    def _converted_variables(self) -> Iterator[tuple[str, str]]:
        """The section and name of each setting whose variable was converted, and so isn't text that may be a secret."""
        for section, settings in self.settings.items():
            values = {"algorithm": self.algorithm, **dataclasses.asdict(settings)}
            for name, written in self.written.data[section].items():
                if variables.values_in(written) and not variables.values_in(_with_lists(values[name])):
                    yield section, name


def load_config(config: ConfigSource, overrides: Overrides = ()) -> dict[str, Any]:
    """Read a config without training it, or loading TensorFlow.

    Args:
        config: A YAML file, the name of a shipped config, or a mapping of sections.
        overrides: Such as `['agent.gamma=0.9']` or `{'agent.gamma': 0.9}`.

    Returns:
        The sections `env`, `agent` and `train`, merged with what the config extends and with the overrides. Defaults
            aren't filled in, and `${NAME}` isn't expanded.

    Raises:
        InputError: It lists the mistakes. The agent's own settings are checked only when it is trained.

    Examples:
        >>> import basic_model
        >>> config = basic_model.load_config("ppo_cartpole", ["agent.gamma=0.9"])
        >>> config["env"], config["agent"]["gamma"]
        ({'name': 'CartPole-v1', 'n_envs': 8}, 0.9)
    """
    written = read_config(config, overrides)
    parser = _Parser(written, is_stored=False)
    with parser.problems.gathering():
        algorithm_of(written)
    parser.env_and_train()
    parser.refuse_any()
    return as_written(written.data)


def algorithm_of(written: Config) -> str:
    """The short name of a shipped agent, or else the reference to the agent's class."""
    name = written.data["agent"].get("algorithm")
    Problems(_unset_variables(name, "agent.algorithm")).refuse_any()
    if isinstance(name, ObjectReference):
        return next((short for short, reference in AGENTS.items() if reference == name), name)
    if isinstance(name, str) and ":" in name:
        return name
    if isinstance(name, str) and name.lower() in AGENTS:
        return name.lower()
    problem = "agent.algorithm is missing" if name is None else f"Unknown agent.algorithm {name!r:.80}"
    advice = f"{suggest(name, AGENTS)} For your own: file.py:Class."
    if name is None and written.strays and not written.data["env"]:
        advice += f" {NOT_FOR_A_MODEL}"
    raise SettingError("agent.algorithm", f"{problem}. {advice}")


class _Parser:
    """Parses the sections of a config, and gathers their mistakes."""

    def __init__(self, written: Config, is_stored: bool) -> None:
        self.problems = Problems()
        # The dataclass of each section that is known so far, for telling where a misplaced key belongs.
        self.classes: dict[str, type] = {"env": EnvSettings, "train": TrainSettings}
        self._written = written
        self._is_stored = is_stored

    def env_and_train(self) -> tuple[EnvSettings | None, EnvSettings | None, TrainSettings | None]:
        """The settings of training's environments, of evaluation's, and of `train`. None for any that can't be made."""
        for name, value in self._written.strays.items():
            self.problems.found.append((str(name), self._explain_stray(name, value)))
        env = self.section("env", EnvSettings)
        train = self.section("train", TrainSettings)

        eval_env = env and with_usual_opponents(env)
        is_env_sound = not any(key.startswith("env") for key, _ in self.problems.found)
        if train and train.eval_env and is_env_sound:
            with self.problems.gathering():
                eval_env = evaluation_settings(self._written)
        return env, eval_env, train

    def section(self, name: str, cls: type[Settings], agent_class: "type[Agent] | None" = None) -> Settings | None:
        if name in self._written.strays:
            return None
        values = migrations.without_unset_leftovers(name, self._written.data[name])
        if name == "agent":
            values.pop("algorithm", None)

        if self._is_stored:
            # It may be loaded for its agent alone, so its variables are checked as each part is used.
            values = former_values(cls) | values
            if agent_class:
                values = migrations.with_own_settings(values, agent_class)
        elif unset := list(_unset_variables(values, name)):
            self.problems.found += unset
            return None
        return parse_good_settings(cls, values, f"{name}.", self.problems, self._advise)

    def refuse_any(self) -> None:
        with self._written.locating_errors():
            self.problems.refuse_any()

    def _advise(self, name: object) -> str | None:
        """What was meant by a setting of another section, of another library, or of another agent."""
        keys = [f"{section}.{setting}" for section, cls in self.classes.items() for setting in setting_names(cls)]
        keys.append("agent.algorithm")
        for key in keys:
            if key.partition(".")[2] == name:
                return f"Did you mean {key!r}?"
        return translation(name, keys) or self._name_other_agents(name)

    def _name_other_agents(self, name: object) -> str | None:
        # Without an agent's class, TensorFlow hasn't been loaded, and mustn't be.
        if "agent" not in self.classes:
            return None
        owners = [short for short in AGENTS if name in setting_names(_agent_class(short).Settings)]
        if not owners:
            return None
        return f"It is a setting of {', '.join(owners)}. Remove it, or start from a config of this agent."

    def _explain_stray(self, name: object, value: object) -> str:
        """The message for a key at the top of a config that is no section, or holds no mapping."""
        if name in SECTIONS:
            return f"{name} must hold indented `key: value` lines, but is {value!r:.60}."
        problem = f"Unknown section {name!r}."
        section, _, setting = str(name).partition(".")
        if section in SECTIONS and setting:
            return f"{problem} In a file, write `{setting}:` indented under `{section}:`."
        if advice := self._advise(name):
            return f"{problem} {advice}"
        advice = suggest(name, [*SECTIONS, "extends"])
        if advice.endswith("?") or "agent" in self.classes or "algorithm" not in self._written.data["agent"]:
            return f"{problem} {advice}"
        return f"{problem} {advice} Or did you mean 'agent.{name}'?"


def _refuse_plain_model(written: Config) -> None:
    """Its keys are free-form, so a list of them as mistakes would say nothing."""
    if "algorithm" in written.data["agent"] or "algorithm" in written.strays:
        return
    if written.strays.keys() & OF_A_MODEL:
        raise InputError(written.located("", f"These are the settings of a plain Model. {NOT_FOR_A_MODEL}"))


def _unset_variables(value: Any, key: str) -> Iterator[Problem]:
    for place, text in variables.references_in(value, key):
        if message := text.unset_message(place):
            yield place, message


def _agent_class(algorithm: str) -> "type[Agent]":
    import_tensorflow()
    from basic_model.rl.agent import Agent, check_settings_class

    found = user_code.load(AGENTS.get(algorithm, algorithm), "agent.algorithm")
    if not (isinstance(found, type) and issubclass(found, Agent)):
        raise SettingError("agent.algorithm", f"{algorithm} must be a subclass of basic_model.rl.Agent.")
    check_settings_class(found)
    return found


def _check_dataset(train: TrainSettings, agent_class: "type[Agent]") -> None:
    name = agent_class.__name__
    if agent_class.learns_from_dataset and not train.dataset:
        advice = "Set it to a Minari id; `basic-model eval DIR --dataset ID` records one."
        raise SettingError("agent.algorithm", f"{name} learns from train.dataset, which is missing. {advice}")
    if agent_class.learns_from_dataset and train.workers:
        raise SettingError("train.workers", f"{name} steps no environment, so it has no use for workers. Remove them.")
    if train.dataset and not (agent_class.learns_from_dataset or agent_class.learns_from_replay):
        advice = "Clone the dataset with algorithm: bc, and start from that run with train.init_from."
        raise SettingError("train.dataset", f"{name} learns only from its own actions, not train.dataset. {advice}")


def _with_lists(value: Any) -> Any:
    """With lists in place of tuples."""
    if isinstance(value, list | tuple):
        return [_with_lists(item) for item in value]
    return value
