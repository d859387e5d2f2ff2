"""What is timed, against whom, and the ratio to reach."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from basic_model.configuration.config import read_config
from basic_model.training.config import RunConfig

SB3, SBX, REJAX, RLTOOLS = "Stable-Baselines3", "SBX", "Rejax", "RLtools"
_ENDLESS = 100_000_000


@dataclass
class Workload:
    config: str
    warm_up: int  # steps; also the most between two marks
    targets: Mapping[str, float | None]
    changes: Mapping[str, Any] = field(default_factory=dict)

    def endless(self) -> RunConfig:
        """No one gets to the end. DQN's exploration keeps its length, so that it stops when it usually does."""
        shipped = RunConfig.checked(written := read_config(self.config, self.changes))
        changes: dict[str, Any] = {"train.steps": _ENDLESS, "train.log_every": self.warm_up}
        if shipped.algorithm == "dqn":
            fraction = written.data["agent"]["exploration_fraction"] * shipped.train.steps / _ENDLESS
            changes |= {"agent.exploration_fraction": fraction, "agent.return_steps": 1}  # the peers' is plain DQN
        return RunConfig.checked(written.overridden(changes))


_PENDULUM = {"env.name": "gymnax/Pendulum-v1"}
WIDE = {"env.n_envs": 256, "agent.batch_size": 1024, "agent.n_epochs": 2, "train.save_every": 1_000_000}
WORKLOADS = {
    "ppo_cartpole": Workload("ppo_cartpole", 2048, {SB3: 7, SBX: 4}),
    "ppo_pendulum": Workload("ppo_pendulum", 4096, {SB3: 8.5, SBX: None, RLTOOLS: 0.5}),
    "dqn_cartpole": Workload("dqn_cartpole", 1024, {SB3: 4.5, SBX: 2}),
    "sac_pendulum": Workload("sac_pendulum", 160, {SB3: None, SBX: 1.4, RLTOOLS: 2.2}),
    "ppo_pong": Workload("ppo_pong", 1024, {SB3: 1.35, SBX: None}),
    "compiled_cartpole": Workload("ppo_cartpole_compiled", 8192, {REJAX: 1.5}),
    "compiled_pendulum": Workload("ppo_pendulum", 8192, {REJAX: 1.1}, _PENDULUM),
    "compiled_wide": Workload("ppo_cartpole_compiled", 65536, {REJAX: 1.1}, WIDE),
    # Rejax's sampling takes time in proportion to the buffer's size, so that is no more than the shipped run fills.
    "compiled_sac": Workload("sac_pendulum", 64, {REJAX: 1.1}, {**_PENDULUM, "agent.buffer_size": 20_000}),
    "compiled_breakout": Workload("ppo_breakout_minatar", 16384, {REJAX: None}),
}
