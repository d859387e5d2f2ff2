"""A rollout worker: some environments, and a copy of the policy. It runs as a Ray actor."""

import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from basic_model.support.quiet_import import import_tensorflow

# Before any other import of it, or every worker would print TensorFlow's start-up lines.
import_tensorflow()

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.cluster.code_bundle import CodeBundle
from basic_model.configuration.config import Config
from basic_model.envs.calls import as_sent
from basic_model.envs.kinds import open_environments
from basic_model.envs.wrapper_state import WrapperState
from basic_model.execution import Function
from basic_model.graph.devices import hide_gpus
from basic_model.graph.randomness import first_counters
from basic_model.rl.learner import Learner
from basic_model.rl.normalizers import ObservationState
from basic_model.rl.own_attributes import Entries
from basic_model.support.errors import InputError
from basic_model.support.seeds import Stream, derived_seed, seed_globally
from basic_model.training.building import AgentPlan, build_agent, local_collector
from basic_model.training.collect.local import LostEpisodesWarning
from basic_model.training.config import RunConfig
from basic_model.training.opponents import seat_opponents

# A key of a worker's state, beside those of its collector.
_ATTRIBUTES = "agent_attributes"


@dataclass(frozen=True)
class Setup:
    """What every worker of a run is built from. The last two are as in `RunConfig`."""

    code: CodeBundle
    plan: AgentPlan
    found_no_masks: bool
    trusts_opponents: bool
    has_saved_opponents: bool


@dataclass(frozen=True)
class PythonState:
    """What an agent's own `act` may read besides the variables: the progress, and the attributes that have changed."""

    progress: float
    attributes: Entries


@dataclass
class Attempt:
    """The progress of one worker with a request. A worker that replaces it takes over from this."""

    number: int
    # The run's step, and the state of the worker's collector then. A new run has none.
    step: int
    state: dict[str, Any] | None
    failures: int = 0
    # Whether a failure was an error of its environment.
    has_raised: bool = False
    is_preparing: bool = False


@dataclass
class Report:
    """A worker's answer to any request, with the `state` of its collector."""

    state: dict[str, Any]
    wrapper_state: WrapperState
    # The observations that its policy will act on next, if there is a normaliser to count them.
    observations: Any
    warnings: list[str] = field(default_factory=list)
    # What the request gave, or the error that a `call` raised.
    answer: Any = None
    seconds: float = 0.0
    # How many of its calls changed an environment.
    changes: int = 0


class Worker:
    """Collects rollouts with the weights that the learner sends.

    Its random draws are seeded from the run's seed, its number and the step, so its collector holds all its state. If
    the agent has its own `act` in Python, the attributes that only `act` changes are part of that state too.
    """

    _own_attributes: Entries

    def __init__(self) -> None:
        # Each worker would take a part of the learner's GPU memory.
        hide_gpus()

    def prepare(self, setup: Setup, attempt: Attempt) -> Report:
        """Make the environments and the agent, and begin, resume or replace the episodes."""
        self._number = attempt.number
        self._folder = tempfile.TemporaryDirectory()
        written = Config(setup.code.unpack(Path(self._folder.name))).overridden({"train.threads": 1})
        self._seed = written.data["train"]["seed"]

        with warnings.catch_warnings(record=True) as caught:
            # An environment may draw its map as it is made, and must get the same one after a resume.
            seed_globally(self._round_seed(0))
            try:
                self._build(written, setup)
            except (ImportError, OSError, InputError) as error:
                # A replacement builds what has worked before, so the pool may try again.
                if attempt.failures:
                    raise
                raise InputError(
                    f"A worker can't make the environment or the agent: {error}\nWorkers get the Python files that "
                    "the config names and those that they import. Install packages and data on every node."
                ) from None
            seed_globally(self._round_seed(attempt.step))
            self._take_over(attempt)

        report = self._report()
        report.warnings = [str(warning.message) for warning in caught if warning.category is LostEpisodesWarning]
        return report

    def collect(
        self,
        weights: dict[str, np.ndarray],
        statistics: ObservationState | None,
        python_state: PythonState | None,
        n_steps: int,
        step: int,
    ) -> Report:
        """Take the learner's weights and the state of its normaliser, and collect a rollout."""
        started = time.perf_counter()
        seed = self._round_seed(step)
        seed_globally(seed)
        # The counters of the policy's random streams are among its variables, and each worker needs its own.
        values = weights | first_counters(self._variables, seed)
        self._load_variables(*[values[variable.name] for variable in self._variables])
        if self._learner.actor.normalizer and statistics is not None:
            self._learner.actor.normalizer.state = statistics

        attributes = self._learner.attributes
        if attributes and python_state:
            self._learner.set_progress(python_state.progress, step)
            attributes.put(self._own_attributes | python_state.attributes)
            attributes.reseed(seed)
        rollout = self._collector.collect(step, n_steps, lambda: False)
        if attributes and python_state:
            changed = attributes.changed()
            self._own_attributes = {key: value for key, value in changed.items() if key not in python_state.attributes}
        return replace(self._report(), answer=rollout, seconds=time.perf_counter() - started)

    def call(self, method: str, *args: Any) -> Report:
        """Call a method of its collector. An error is the caller's to hear of, and no reason to replace the worker."""
        changes_before = self._collector.count_changes()
        with warnings.catch_warnings(record=True) as caught:
            try:
                answer = getattr(self._collector, method)(*args)
            except Exception as error:
                answer = as_sent(error)
        changes = self._collector.count_changes() - changes_before
        messages = [str(warning.message) for warning in caught]
        return replace(self._report(), answer=answer, changes=changes, warnings=messages)

    def close(self) -> None:
        self._environments.close()
        self._folder.cleanup()

    def _build(self, written: Config, setup: Setup) -> None:
        config = RunConfig.checked(written, is_stored=True)
        config = replace(
            config,
            found_no_masks=setup.found_no_masks,
            trusts_opponents=setup.trusts_opponents,
            has_saved_opponents=setup.has_saved_opponents,
        )
        self._environments = open_environments(config.env, config.env.n_envs)
        learner = Learner(build_agent(config, setup.plan.spaces_for(self._environments), setup.plan))
        seat_opponents(self._environments, learner, config)
        self._learner = learner
        self._variables = learner.acting_variables()
        self._own_attributes = {}
        self._load_variables = _loader(learner.session, self._variables)
        first_index = self._number * self._environments.count
        self._collector = local_collector(self._environments, learner, config, first_index)

    def _take_over(self, attempt: Attempt) -> None:
        """Go on with the saved episodes, or start new ones in a new run and after an environment's error."""
        collector = self._collector
        if attempt.state is not None and not attempt.has_raised:
            self._own_attributes = attempt.state.pop(_ATTRIBUTES, {})
            collector.set_state(attempt.state)
            collector.resume(attempt.step)
        elif attempt.failures:
            # The old episodes would lead to the same place, so only what outlasts an episode is kept.
            if attempt.state is not None:
                self._environments.set_state(attempt.state["environments"])
            collector.start_afresh(attempt.step + attempt.failures)
        else:
            collector.start()

    def _report(self) -> Report:
        collector = self._collector
        observations = collector.pending_observations() if self._learner.actor.normalizer else None
        state = collector.get_state()
        if self._own_attributes:
            state[_ATTRIBUTES] = self._own_attributes
        return Report(state, collector.wrapper_state(), observations)

    def _round_seed(self, step: int) -> int:
        return derived_seed(derived_seed(self._seed, Stream.WORKERS, self._number), Stream.WORKERS, step)


def _loader(session: tf.Session, variables: list[tf.Variable]) -> Callable[..., object]:
    """A function that takes a value for each variable, and assigns them."""
    with session.graph.as_default():
        values = [tf.placeholder(variable.dtype, variable.shape) for variable in variables]
        assignments = tf.group([variable.assign(value) for variable, value in zip(variables, values, strict=True)])
    return Function(values, [], [assignments], session=session)
