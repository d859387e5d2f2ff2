"""`OffPolicySettings`: the hyperparameters of learning from a replay buffer, and their checks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from basic_model.configuration.settings import setting
from basic_model.rl.agent_settings import ActivationName, AgentSettings, layer_widths
from basic_model.rl.costs import Advice, IdleSetting, MemoryNeed, RunFacts, row_bytes, transition_bytes


@dataclass(kw_only=True)
class OffPolicySettings(AgentSettings):
    """The hyperparameters of agents that learn from a replay buffer, besides those of `AgentSettings`."""

    n_steps: int = 1
    hidden: tuple[int, ...] = (256, 256)
    activation: ActivationName = "relu"
    initializer: Literal["orthogonal", "uniform"] = "uniform"
    clip_norm: float | None = None
    buffer_size: int = setting(1_000_000, "The size of the replay buffer, in transitions.", at_least=2)
    batch_size: int = setting(
        256,
        "The minibatch size: transitions, or sequences, sampled from the replay buffer for each gradient step.",
        at_least=1,
        adjustable=True,
    )
    learning_starts: int = setting(
        100,
        "The warm-up: timesteps before the first gradient step, in which the policy takes uniformly random actions.",
        at_least=0,
    )
    updates_per_step: float = setting(
        1.0, "Gradient steps for each timestep of any environment: the update-to-data ratio.", above=0, adjustable=True
    )
    return_steps: int = setting(
        1, "The n of n-step returns in the TD target.", at_least=1, at_most=1000, adjustable=True
    )
    priority_exponent: float = setting(
        0.0,
        "Prioritised experience replay (PER): alpha, the exponent of the TD error in a priority. 0 samples "
        "uniformly; 0.6 is usual.",
        at_least=0,
        at_most=1,
    )
    priority_correction: float = setting(
        0.4,
        "Prioritised experience replay (PER): the initial beta, the exponent of the importance-sampling weights. "
        "It rises to 1 over the run.",
        at_least=0,
        at_most=1,
    )
    hindsight: int = setting(
        0,
        "Hindsight experience replay (HER): relabelled `future` goals for each real one. 0 turns it off; 4 is usual.",
        at_least=0,
        adjustable=True,
    )
    sequence_length: int = setting(
        16, "For sequence replay: the steps of each sequence that are learned from.", at_least=1, at_most=10_000
    )
    burn_in: int = setting(
        0,
        "For sequence replay: the steps before those, which only bring a stored recurrent state up to date.",
        at_least=0,
        at_most=10_000,
    )

    def idle_settings(self, run: RunFacts) -> Iterator[IdleSetting]:
        yield from super().idle_settings(run)
        for name in sorted({"sequence_length", "burn_in"}.difference(run.settings_read, self.own_settings)):
            if "memory" in run.settings_read:
                yield IdleSetting(name, "agent.memory is 0", ("agent.memory",), is_feature=True)
            else:
                yield IdleSetting(name, "this agent doesn't call sequence_input")
        if not self.priority_exponent:
            switch = "agent.priority_exponent"
            yield IdleSetting("priority_correction", f"{switch} is 0", (switch,), is_feature=True)

    def advice(self, run: RunFacts) -> Iterator[Advice]:
        yield from super().advice(run)
        if self.learning_starts >= run.steps:
            problem = f"agent.learning_starts is {self.learning_starts:,}, but the run ends after {run.steps:,} steps"
            yield Advice(
                "learning_starts", f"{problem}, so the agent will hardly learn. Lower it, or raise train.steps."
            )
        elif (run.steps - self.learning_starts) * self.updates_per_step < 1:
            problem = f"With agent.updates_per_step at {self.updates_per_step}, the run ends before its first update"
            yield Advice("updates_per_step", f"{problem}. Raise it, or train.steps.")

    def memory_needs(self, run: RunFacts) -> Iterator[MemoryNeed]:
        yield from super().memory_needs(run)
        sampled = max(self.n_steps * run.n_envs * self.updates_per_step, 1) * self.batch_size
        keys = ("agent.batch_size", "agent.updates_per_step")
        yield MemoryNeed("The minibatches that are sampled at once", sampled * transition_bytes(run), keys)
        outputs = 4 * self.batch_size * max(layer_widths(self.hidden), default=1)
        yield MemoryNeed("A layer's outputs", outputs, ("agent.batch_size", "agent.hidden"))
        # The buffer has one new frame of a stack for each transition, and any other leaf twice.
        leaves = run.observations.leaves.values()
        row = sum(row_bytes(leaf) / min(leaf.shape) if leaf.is_byte_image else 2 * row_bytes(leaf) for leaf in leaves)
        held = min(self.buffer_size, run.steps)
        yield MemoryNeed("The full replay buffer", held * row, ("agent.buffer_size",), fills_gradually=True)


@dataclass(kw_only=True)
class MemorySettings(OffPolicySettings):
    """The hyperparameters of agents that replay sequences if they have a `Memory`, and otherwise transitions."""

    memory: int = setting(
        0,
        "For a recurrent policy: the hidden size of an LSTM after the hidden layers, which learns from replayed "
        "sequences; 0: no LSTM.",
        at_least=0,
        at_most=65_536,
    )

    def memory_needs(self, run: RunFacts) -> Iterator[MemoryNeed]:
        yield from super().memory_needs(run)
        if not self.base_value("memory"):
            return
        rows = self.batch_size * (self.base_value("burn_in") + self.base_value("sequence_length") + 1)
        sampled = max(self.n_steps * run.n_envs * self.updates_per_step, 1) * rows
        keys = ("agent.batch_size", "agent.sequence_length", "agent.burn_in", "agent.updates_per_step")
        yield MemoryNeed("The sequences that are sampled at once", sampled * row_bytes(run.observations), keys)
        # Two float32 for each unit.
        states = min(self.buffer_size, run.steps) * 8 * self.memory
        keys_of_states = ("agent.buffer_size", "agent.memory")
        yield MemoryNeed("The replay buffer's recurrent states", states, keys_of_states, fills_gradually=True)
