"""`AgentSettings`: the hyperparameters that most agents have, and their checks."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from basic_model.configuration.settings import default_of, setting, setting_names
from basic_model.optim.settings import DEFAULT_DECAY_STEPS, OptimizerSettings, unread_settings
from basic_model.rl.costs import Advice, IdleSetting, MemoryNeed, RunFacts, rollout_need
from basic_model.spaces.image import CONVOLUTIONAL, SMALLEST_NATURE_IMAGE

ActivationName = Literal["tanh", "relu", "elu", "swish"]
# The settings of optional features, which the base classes read with `base_value`.
FeatureName = Literal[
    "critic_hidden", "target_kl", "kl_decay", "hindsight", "memory", "sequence_length", "burn_in", "quantiles"
]

_OPTIMIZER_CHOICES = ("agent.optimizer", "agent.lr_decay", "agent.decay_rate", "agent.wd")
_TASK_CHOICES = ("env.name", "env.kwargs", "env.wrappers")
_USUAL_EPSILON_BELOW = 0.01
_LARGEST_USUAL_EPSILON_OF_RMSPROP = 0.1

# The settings whose reads are being recorded, and the names so far.
_RECORDING: ContextVar[tuple[object, set[str]] | None] = ContextVar("recording", default=None)


@dataclass(kw_only=True)
class AgentSettings(OptimizerSettings):
    """The hyperparameters that most agents have. Where an agent's own `Settings` lack one, this default holds.

    A run calls the methods before it trains. A subclass extends them for the settings that it adds.

    Attributes:
        epsilon_hint: A sentence for those who take `epsilon` for the one in the algorithm's paper.
    """

    epsilon_hint: ClassVar[str] = ""

    learning_rate: float = 3e-4
    actor_lr: float | None = setting(
        None,
        "The actor's learning rate, if it has an optimizer of its own. Unset: `learning_rate`.",
        at_least=0,
        adjustable=True,
    )
    critic_lr: float | None = setting(
        None,
        "The critic's learning rate, if it has an optimizer of its own. Unset: `learning_rate`.",
        at_least=0,
        adjustable=True,
    )
    n_steps: int = setting(
        128,
        "The rollout length: the steps of each environment between calls of `learn`. For an off-policy agent, "
        "this is the training frequency.",
        at_least=1,
    )
    gamma: float = setting(0.99, "The discount factor.", at_least=0, at_most=1, adjustable=True)
    hidden: tuple[int, ...] = setting(
        (64, 64), "The network architecture: the widths of the MLP's hidden layers, which follow any CNN.", at_least=1
    )
    critic_hidden: tuple[int, ...] | None = setting(
        None, "The widths of the hidden layers of the critic (the value or Q-function). Unset: `hidden`.", at_least=1
    )
    activation: ActivationName = setting("tanh", "The activation function of the hidden layers.")
    initializer: Literal["orthogonal", "uniform"] = setting(
        "orthogonal", "The weight initialisation of the hidden layers."
    )
    network: str | None = setting(
        None,
        "The features extractor for images: the `nature`, `small`, `minatar` or `impala` CNN, or `mlp` to flatten "
        "them; unset: `nature` from 36×36 up. Or a custom network, `file.py:function`, where `function(agent, x)` "
        "replaces the hidden layers too.",
    )
    own_settings: tuple[FeatureName, ...] = setting(
        (),
        "Settings that your subclass declares for a purpose of its own, though a base class has one of the same name. "
        "The base class then goes by its default.",
    )

    def __getattribute__(self, name: str) -> Any:
        recording = _RECORDING.get()
        if recording and recording[0] is self:
            recording[1].add(name)
        return object.__getattribute__(self, name)

    def base_value(self, name: str) -> Any:
        """Get a setting as the base class that declares it is to read it.

        Args:
            name: The setting's name.

        Returns:
            Its value; or, if `own_settings` leaves the name to a subclass, the base class's default.
        """
        if name not in self.own_settings:
            return getattr(self, name)
        bases = [cls for cls in reversed(type(self).__mro__) if issubclass(cls, AgentSettings)]
        return default_of(next(cls for cls in bases if name in cls.__dataclass_fields__), name)

    def idle_settings(self, run: RunFacts) -> Iterator[IdleSetting]:
        """Find the settings that have no effect.

        Args:
            run: The run, whose agent has been built.

        Returns:
            Each of them, whether or not the config has changed it.
        """
        if self.network in CONVOLUTIONAL and not any(leaf.is_picture for leaf in run.observations.leaves.values()):
            yield IdleSetting("network", "no observation is an image that it could take", _TASK_CHOICES)
        if self.lr_decay == "piecewise":
            for name in "actor_lr", "critic_lr":
                yield IdleSetting(name, "lr_decay: piecewise takes its rates from lr_points", _OPTIMIZER_CHOICES)
        for idle in _idle_unless_read(self, run):
            if idle.name not in (*run.settings_read, *self.own_settings):
                yield idle

    def advice(self, run: RunFacts) -> Iterator[Advice]:
        """Find the settings whose effect is probably not the one that was meant.

        Args:
            run: The run, whose agent has been built.

        Returns:
            A message about each.
        """
        if _has_unusual_epsilon(self):
            message = f"agent.epsilon is the optimizer's, and {self.epsilon} all but stops learning."
            yield Advice("epsilon", f"{message} {self.epsilon_hint}".strip())
        if "network" in run.settings_read and not self.network:
            yield from _flattened_images(run)
        if run.updates:
            yield from _overlong_schedules(self, run.updates)

    def memory_needs(self, run: RunFacts) -> Iterator[MemoryNeed]:
        """Estimate the least memory that the parts of a run take.

        Args:
            run: The run, whose agent hasn't been built yet.

        Returns:
            A need for each part that the settings can make large.
        """
        yield rollout_need(run, self.n_steps)
        # A weight comes with its gradient, and with Adam's two moments.
        bytes_a_weight = 16 if self.optimizer == "adam" else 8
        yield MemoryNeed("The dense layers", _count_weights(self.hidden) * bytes_a_weight, ("agent.hidden",))
        of_critic = _count_weights(self.base_value("critic_hidden")) * bytes_a_weight
        yield MemoryNeed("The critic's dense layers", of_critic, ("agent.critic_hidden",))
        if self.optimizer == "kfac":
            factors = sum(width**2 for width in layer_widths(self.hidden))
            yield MemoryNeed("K-FAC's factors", 8 * factors, ("agent.hidden",))

    def anneals_to_zero(self) -> bool:
        """Whether learning has stopped once `progress` is 1, so that a run that is extended needs longer schedules."""
        return self.lr_decay in ("linear", "cosine") and self.decay_steps is None and self.min_lr == 0


@contextmanager
def recording_reads(settings: object, names: set[str]) -> Iterator[None]:
    """Add to `names` each of these `AgentSettings` that is read in this block."""
    token = _RECORDING.set((settings, names))
    try:
        yield
    finally:
        _RECORDING.reset(token)


def layer_widths(hidden: object) -> Sequence[int]:
    """The widths in a setting like `hidden`, which a subclass may have declared as something else."""
    return [width for width in hidden if isinstance(width, int)] if isinstance(hidden, tuple) else []


def _count_weights(hidden: object) -> int:
    return sum(one * other for one, other in itertools.pairwise([1, *layer_widths(hidden), 1]))


def _idle_unless_read(settings: AgentSettings, run: RunFacts) -> Iterator[IdleSetting]:
    """The settings that the optimizer and the layers don't use, and that are idle unless the agent reads them."""
    if not run.has_optimizer:
        for name in setting_names(OptimizerSettings):
            if name not in ("precision", "weight_norm"):
                yield IdleSetting(name, "this agent doesn't call _optimization_op")
    for name, reason in unread_settings(settings):
        yield IdleSetting(name, reason, _OPTIMIZER_CHOICES)
    for name in "actor", "critic":
        reason = f"this agent has no optimizer named {name!r}, so its rate is agent.learning_rate"
        yield IdleSetting(f"{name}_lr", reason, ("agent.algorithm",))
    for name in "hidden", "critic_hidden", "activation", "network":
        if name != "network" or settings.network != "mlp":
            yield IdleSetting(name, "the agent's layers are built without it")


def _has_unusual_epsilon(settings: AgentSettings) -> bool:
    # A subclass may have declared it anew.
    if not isinstance(settings.epsilon, int | float):
        return False
    if settings.optimizer == "rmsprop":
        return settings.epsilon > _LARGEST_USUAL_EPSILON_OF_RMSPROP
    return settings.epsilon >= _USUAL_EPSILON_BELOW


def _flattened_images(run: RunFacts) -> Iterator[Advice]:
    for path, leaf in run.observations.leaves.items():
        if not leaf.is_picture and len(leaf.shape) > 1 and sorted(leaf.shape)[-2] >= SMALLEST_NATURE_IMAGE:
            problem = f"The {path or 'observation'}, of shape {leaf.shape}, is flattened, as it isn't of uint8"
            yield Advice("network", f"{problem}. If it is an image, set agent.network to nature; if not, to mlp.")


def _overlong_schedules(settings: AgentSettings, updates: int) -> Iterator[Advice]:
    is_staircase = settings.lr_decay == "exponential"
    lengths = {
        "warmup_step": settings.warmup_step or 0,
        "halve_step": settings.halve_step or 0,
        "lr_points": settings.lr_points[-1][0] if settings.lr_points else 0,
        "decay_steps": settings.decay_steps or (DEFAULT_DECAY_STEPS if is_staircase else 0),
    }
    unread = dict(unread_settings(settings))
    for name, length in lengths.items():
        if name not in unread and length > updates:
            message = (
                f"agent.{name} counts gradient updates, not environment steps, and reaches {length:,}, but the run "
                f"makes only about {updates:,}. Lower it, or give the length that the run will have as "
                "train.schedule_steps."
            )
            # A decay that is cut short still learns at the rate that was asked for. A warm-up never gets there.
            yield Advice(name, message, is_refusal=name == "warmup_step")
