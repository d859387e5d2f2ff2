"""A stored run's policy, loaded for acting, evaluating or exporting. Nothing here writes to the run's folder."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from basic_model.envs.kinds import open_environments
from basic_model.envs.policy_wrappers import policy_wrappers
from basic_model.envs.wrapper_state import WrapperState
from basic_model.rl.learner import Learner
from basic_model.rl.normalizers import RewardNormalizer
from basic_model.support.files import working_in
from basic_model.training import changes, device
from basic_model.training.building import AgentPlan
from basic_model.training.checkpoints import read_checkpoint
from basic_model.training.config import RunConfig
from basic_model.training.pool import Frozen

# Is called before the environment's code is used, and refuses a run that may not name that.
AdmitEnv = Callable[[], None]


@dataclass(frozen=True)
class LoadedRun:
    """A run's agent as one checkpoint has it, on its averaged weights if it keeps them. The caller closes the agent.

    Its environments are opened and stepped in the `working_directory`, if it has one. `saved_opponents` are those of
    its games by name, as `Match.save_opponents` gave them.
    """

    learner: Learner
    config: RunConfig
    step: int
    wrapper_state: WrapperState
    admit_env: AdmitEnv
    pool: list[Frozen]
    saved_opponents: dict[str, dict[str, Any]]
    working_directory: Path | None = None

    def carry_wrappers(self) -> None:
        """For a policy that acts without the run's environments: have it repeat what their wrappers have learned."""
        with working_in(self.working_directory):
            self.learner.actor.wrappers = policy_wrappers(self.config.env, self.wrapper_state, self.admit_env)


def load(stored: RunConfig, wanted: RunConfig, prefix: Path, best: bool, admit_env: AdmitEnv) -> LoadedRun:
    """Load a checkpoint's agent. `wanted` is the `stored` config with the overrides.

    It makes an environment only if the checkpoint can't give the spaces, or if the overrides name another.
    """
    snapshot = read_checkpoint(prefix, best)
    run = snapshot.state["run"]
    changes.refuse_fixed_changes(changes.trained_settings(run["settings"], stored), wanted, is_evaluating=True)

    plan = AgentPlan.of_snapshot(snapshot)
    spaces = plan.exact_spaces()
    if spaces is None or wanted.env != stored.env:
        admit_env()
        with open_environments(wanted.env, 1) as environments:
            spaces = plan.spaces_for(environments)

    with ExitStack() as on_failure:
        learner = Learner(on_failure.enter_context(device.agent_for_acting(wanted, spaces, plan)))
        learner.load(snapshot, learner.contents())
        learner.weights.adopt_averages()
        if run["reward_normalizer"]:
            reward_std = float(RewardNormalizer.deviation(run["reward_normalizer"]))
            learner.use_reward_scale(lambda: reward_std)
        on_failure.pop_all()
    # Opponents that the user names anew are read anew.
    opponents = {} if wanted.written.is_overridden("env.opponents") else _saved_opponents(run)
    return LoadedRun(learner, wanted, run["step"], run["wrapper_state"], admit_env, run.get("pool", []), opponents)


def _saved_opponents(run: dict[str, Any]) -> dict[str, dict[str, Any]]:
    states = [run[part].get("environments") or {} for part in ("collector", "evaluator")]
    return {state["opponents"]["name"]: state["opponents"] for state in states if "opponents" in state}
