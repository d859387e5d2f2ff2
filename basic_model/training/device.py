"""`train.device`: whether a run's agent is on the CPU or on a GPU, and what a GPU needs for a run to repeat."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

from basic_model.configuration.settings import SettingError
from basic_model.envs.kinds import open_for_new_run
from basic_model.execution.call_traits import CONVOLUTION
from basic_model.graph.devices import get_available_gpus, gpu_in_use
from basic_model.graph.private_api import config_of, deterministic_ops
from basic_model.graph.sessions import only_cpu
from basic_model.rl.agent import Agent
from basic_model.support.seeds import global_random_state
from basic_model.training.building import AgentPlan, Spaces, build_agent
from basic_model.training.config import RunConfig

_KEY = "train.device"
# With fewer, the time goes into starting a GPU's kernels, where native code on the CPU makes one call.
FEWEST_WEIGHTS_FOR_A_GPU = 500_000

_log = logging.getLogger(__name__)


class _Size(NamedTuple):
    """The size of an agent's networks, which decides its device."""

    weights: int
    has_convolutions: bool

    @classmethod
    def of(cls, agent: Agent) -> "_Size":
        weights = sum(variable.shape.num_elements() or 0 for variable in agent.trainable_variables)
        return cls(weights, any(CONVOLUTION.match(op.type) for op in agent.sess.graph.get_operations()))

    @property
    def suits_a_gpu(self) -> bool:
        return self.has_convolutions or self.weights >= FEWEST_WEIGHTS_FOR_A_GPU


@contextmanager
def agent_for_training(config: RunConfig, spaces: Spaces, plan: AgentPlan, folder: Path) -> Iterator[Agent]:
    """The agent on its device. Within the block, the ops of a GPU give the same result each time."""
    uses_gpu = _uses_gpu(config, spaces, plan)
    if config.train.device == "gpu" and not uses_gpu:
        warnings.warn(f"{_KEY} is gpu, but TensorFlow sees none here, so the run goes on on the CPU.", stacklevel=1)
    # TensorFlow's own variable is the way to do without, for an op that has no deterministic kernel.
    is_deterministic = uses_gpu and "TF_DETERMINISTIC_OPS" not in os.environ
    with deterministic_ops() if is_deterministic else nullcontext():
        with nullcontext() if uses_gpu else only_cpu():
            agent = build_agent(config, spaces, plan, folder)
        with agent:
            yield agent


def agent_for_acting(config: RunConfig, spaces: Spaces, plan: AgentPlan) -> Agent:
    """A stored run's agent on its device, or on the CPU if this machine has no other."""
    with nullcontext() if _uses_gpu(config, spaces, plan) else only_cpu():
        return build_agent(config, spaces, plan)


def log_choice(config: RunConfig, agent: Agent) -> None:
    """Say where the rule has put an agent, and why."""
    if config.train.device:
        return
    size = _Size.of(agent)
    networks = f"{size.weights:,} weights{' and convolutions' * size.has_convolutions}"
    if gpu_in_use(config_of(agent.sess)):
        _log.info("Device: gpu, as the networks have %s", networks)
    elif get_available_gpus():
        _log.info("Device: cpu, as the networks have only %s. %s=gpu changes that", networks, _KEY)
    else:
        _log.info("Device: cpu, as TensorFlow sees no GPU. The networks have %s", networks)


def would_use_a_gpu(config: RunConfig) -> bool:
    """Whether a new run would take a GPU on a machine that has one. Unless that is set, this makes an environment."""
    if config.train.device:
        return config.train.device == "gpu"
    with open_for_new_run(config.env, 1, config.train.seed) as environments:
        config = config.with_findings(environments)
        return _suits_a_gpu(config, AgentPlan().spaces_for(environments), AgentPlan())


def _uses_gpu(config: RunConfig, spaces: Spaces, plan: AgentPlan) -> bool:
    device = config.train.device
    if get_available_gpus():
        return device == "gpu" or (device is None and _suits_a_gpu(config, spaces, plan))
    # A stored run has only moved, unless the user asks anew.
    is_stored = plan.blueprint is not None
    if device == "gpu" and (not is_stored or config.written.is_overridden(_KEY)):
        raise SettingError(
            _KEY,
            f"{_KEY} is gpu, but TensorFlow sees none. Install basic-model[cuda] and check CUDA_VISIBLE_DEVICES, or "
            "set it to cpu.",
        )
    return False


def _suits_a_gpu(config: RunConfig, spaces: Spaces, plan: AgentPlan) -> bool:
    """A session's devices are fixed before its graph is built, so the size is that of an agent built only for this."""
    with global_random_state(), warnings.catch_warnings(action="ignore"), only_cpu():
        agent = build_agent(config, spaces, plan)
    with agent:
        return _Size.of(agent).suits_a_gpu
