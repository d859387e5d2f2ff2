"""The signs of the usual reasons for which a run fails. They go by the names of columns, so they suit any agent."""

from collections.abc import Callable
from typing import NamedTuple

from basic_model.tools.advice.evidence import Evidence, late, median, peak
from basic_model.tools.results.columns import EVALUATION_RETURN, TRAINING_RETURN

_EXPLAINED = "train/explained_variance"
_KL = "train/approx_kl"
_RATES = ("train/learning_rate", "train/actor_lr", "train/critic_lr")
# These take far larger rates than Adam and its kin.
_PLAIN_OPTIMIZERS = ("sgd", "momentum", "kfac", "adagrad", "adadelta")

# The rows of the log that a rule needs: for a clear sign, for a lasting state, and to tell that nothing is learned.
_FEW_ROWS = 3
_SOME_ROWS = 5
_MANY_ROWS = 10


class _Scale(NamedTuple):
    """How to judge the size of the observations or of the rewards. Each pair of limits is the least and the most."""

    # As `env.normalize` takes it.
    name: str
    column: str
    limits: tuple[float, float]
    limits_if_doing_well: tuple[float, float]
    # The findings, each with a field for the size.
    if_large: str
    if_small: str


_SCALES = (
    _Scale(
        name="observations",
        column="train/observation_scale",
        limits=(0.02, 50),
        limits_if_doing_well=(0.002, 1000),
        if_large="The observations are large, with entries of about {:.3g}, and swamp the network.",
        if_small="The observations are small, at about {:.2g}, and the network barely sees them.",
    ),
    _Scale(
        name="rewards",
        column="train/reward_scale",
        limits=(0.002, 50),
        limits_if_doing_well=(2e-4, 500),
        if_large="The rewards are large, at about {:.3g}, and the value function can't keep up.",
        if_small="The rewards are small, at about {:.2g}, and are lost in the networks' own noise.",
    ),
)


def advice_for(run: Evidence) -> list[str]:
    """The advice on any faults of scale, or else on the first other finding, as later ones are often its effects."""
    if len(run.values("episode/count")) < _FEW_ROWS or run.is_solved:
        return []
    if of_scale := [advice for scale in _SCALES if (advice := _scale(run, scale))]:
        return of_scale
    rules = (
        _no_episodes,
        _rate,
        _large_updates,
        _diverging_values,
        _same_return,
        _no_exploration,
        _poor_critic,
        _small_updates,
        _collapse,
        _no_progress,
    )
    return [advice for rule in rules if (advice := rule(run))][:1]


def _scale(run: Evidence, scale: _Scale) -> str | None:
    if run.setting("env.normalize") in (True, scale.name):
        return None
    sizes = run.values(scale.column)
    least, most = scale.limits_if_doing_well if _does_well(run) else scale.limits
    if median(sizes) >= most:
        finding = scale.if_large
    # Costs rightly shrink as a task is learned, so they must have been small throughout.
    elif peak(sizes) <= least:
        finding = scale.if_small
    else:
        return None
    # If the run normalises the other of the two, it must go on doing so.
    normalize = "true" if run.setting("env.normalize") else scale.name
    return f"{finding.format(median(sizes))} Set env.normalize={normalize}, or scale them to the order of 1."


def _no_episodes(run: Evidence) -> str | None:
    counts = run.values("episode/count")
    if len(counts) < _MANY_ROWS or counts.any() or run.setting("train.dataset"):
        return None
    return "No episode has ended, so there is no return to go by. If none ever does, add the wrapper TimeLimit."


def _rate(run: Evidence) -> str | None:
    rates = [values.max() for values in map(run.values, _RATES) if len(values)]
    if run.is_learning or not rates:
        return None
    if max(rates) >= 0.009 and run.setting("agent.optimizer") not in _PLAIN_OPTIMIZERS:
        return (
            f"{_trend(run)}, and a learning rate of {max(rates):.2g} is too high for most networks. "
            f"Lower {_rate_setting(run, max)}, as to 3e-4."
        )
    if min(rates) <= 1e-5:
        return (
            f"{_trend(run)}, and a learning rate of {min(rates):.2g} is too low to move the weights. "
            f"Raise {_rate_setting(run, min)}, as to 3e-4."
        )
    return None


def _large_updates(run: Evidence) -> str | None:
    divergences = run.values(_KL)
    # A policy that has become certain moves no more, so only the first half of the run tells.
    early = divergences[: len(divergences) // 2]
    if not len(early):
        return None
    # A run that learns may have a few large ones.
    level, limit = (median(early), 0.2) if run.is_learning else (early.mean(), 0.05)
    if level <= limit:
        return None
    others = _options(run, {"n_epochs": "lower agent.n_epochs", "target_kl": "set agent.target_kl=0.02"})
    return (
        f"The policy's updates are too large: {_KL} is about {level:.2g}, where 0.01 is usual. "
        f"Lower agent.learning_rate{others}."
    )


def _diverging_values(run: Evidence) -> str | None:
    errors = run.values("train/error")
    reward = run.typical("train/reward_scale")
    if len(errors) < _FEW_ROWS or _may_be_done(run) or not peak(errors) > max(50 * reward, 5 * errors[0]):
        return None
    options = {"target_every": "raise agent.target_every", "tau": "lower agent.tau", "gamma": "lower agent.gamma"}
    return (
        f"The Q-values diverge: train/error has grown from {errors[0]:.3g} to {peak(errors):.3g}, with rewards of "
        f"about {reward:.2g}. Lower agent.learning_rate{_options(run, options)}."
    )


def _same_return(run: Evidence) -> str | None:
    returns = run.values(TRAINING_RETURN)
    # Each seat of a game has a column too.
    scores = [run.values(name) for name in run.columns if name.startswith((TRAINING_RETURN, EVALUATION_RETURN))]
    if len(returns) < _SOME_ROWS or run.is_learning or any(len(set(values)) > 1 for values in scores):
        return None
    return (
        f"Every row has the same return, {returns[0]:.4g}. Unless that is the best there is, exploring has never found "
        "a better one to learn from. Shape the reward, begin with an easier task, or start from demonstrations."
    )


def _no_exploration(run: Evidence) -> str | None:
    entropies = run.values("train/entropy")
    later = entropies[len(entropies) // 4 :]
    # A temperature holds the entropy where it was asked to be.
    if len(entropies) < _FEW_ROWS or "train/temperature" in run.columns or later.max() > 0.05:
        return None
    # A policy that has solved its task is rightly certain, and a continuous one may do well at any entropy.
    is_discrete = entropies.min() >= 0
    if (run.is_learning or run.has_risen) and not (is_discrete and run.is_solved is False):
        return None
    wider = "" if is_discrete else _options(run, {"log_std": "raise agent.log_std"})
    bonus = "Raise agent.entropy_weight, as to 0.01"
    if run.setting("agent.entropy_weight") is None:
        bonus = "Add an entropy bonus to the loss"
    return (
        f"The policy stopped exploring early: train/entropy has been about {median(later):.2g} for most of the run, "
        f"and the return is {late(run.values(TRAINING_RETURN)):.4g}. {bonus}{wider}, or lower agent.learning_rate."
    )


def _poor_critic(run: Evidence) -> str | None:
    if not _explains_nothing(run) or _may_be_done(run):
        return None
    fix = "Try another agent.learning_rate"
    if run.setting("agent.value_weight") is not None and run.setting("agent.value_weight") < 0.1:
        fix = "Raise agent.value_weight, as to 0.5"
    elif run.setting("env.normalize") not in (True, "rewards"):
        fix = "Set env.normalize=true, since large returns take long to fit"
    return (
        f"The value function explains nothing of the returns: {_EXPLAINED} stays at about "
        f"{run.typical(_EXPLAINED):.2f}, where 1 is best. {fix}. Check too that the observation holds what the reward "
        "depends on."
    )


def _small_updates(run: Evidence) -> str | None:
    divergences = run.values(_KL)
    if run.is_learning or run.has_risen or len(divergences) < _SOME_ROWS or divergences.max() > 1e-4:
        return None
    return (
        f"The policy barely moves: {_KL} stays under {divergences.max():.1g}, where 0.01 is usual. "
        f"Raise agent.learning_rate{_options(run, {'n_epochs': 'raise agent.n_epochs'})}."
    )


def _collapse(run: Evidence) -> str | None:
    if not run.collapse:
        return None
    best, last = run.collapse
    return (
        f"The return reached {best:.4g}, and has fallen back to {last:.4g}. Lower agent.learning_rate, or let it fall "
        "with agent.lr_decay=linear."
    )


def _no_progress(run: Evidence) -> str | None:
    # In a game, the return may stay flat while both sides improve.
    if run.is_learning or run.has_risen or run.seat_columns or len(run.values(TRAINING_RETURN)) < _MANY_ROWS:
        return None
    return (
        f"{_trend(run)}, and the logs show no cause. Unless that is the best there is, train for longer, or try "
        "another agent.learning_rate or env.normalize=true."
    )


def _does_well(run: Evidence) -> bool:
    return run.is_learning and not _explains_nothing(run)


def _may_be_done(run: Evidence) -> bool:
    """Whether the run has learned, and isn't known to be short of its environment's score."""
    return run.is_learning and run.is_solved is not False


def _explains_nothing(run: Evidence) -> bool:
    """Whether the value function has failed throughout. Once a task is solved, no variance is left to explain."""
    explained = run.values(_EXPLAINED)
    return len(explained) >= _SOME_ROWS and peak(explained) < 0.05


def _trend(run: Evidence) -> str:
    returns = run.values(TRAINING_RETURN)
    if not len(returns):
        return "No episode has ended"
    return f"The return has gone from {returns[0]:.4g} to {late(returns):.4g}"


def _rate_setting(run: Evidence, choose: Callable[..., str]) -> str:
    """The key of the highest or the lowest learning rate, as `choose` is `max` or `min`."""
    keys = [key for key in ("agent.learning_rate", "agent.actor_lr", "agent.critic_lr") if run.setting(key) is not None]
    return choose(keys, key=run.setting, default="the learning rate")


def _options(run: Evidence, changes: dict[str, str]) -> str:
    """The rest of a sentence that offers each of the `changes`, by a setting's name, if the agent has that setting."""
    return "".join(f", or {change}" for name, change in changes.items() if run.has_agent_setting(name))
