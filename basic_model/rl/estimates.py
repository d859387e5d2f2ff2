"""What a policy knows besides its action: values, Q-values and its distribution, in the environment's units."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.functions import Function
from basic_model.execution.subgraph import Subgraph
from basic_model.graph.distributions import Categorical, DiagGaussian, Distribution
from basic_model.rl.actor import Actor
from basic_model.spaces import MaskedObservations

_OF_A_MODE = {"ArgMax", "Cast", "ConcatV2", "Const", "Identity", "Pack", "StridedSlice"}  # the ops behind `mode()`
_QUADRATURE_POINTS = 64


class Estimator:
    """It adds its ops to the current graph. `heads` are the distributions that `action_distribution` has made."""

    def __init__(
        self, actor: Actor, function: Callable[..., Function], heads: Iterable[Distribution], greedy_action: tf.Tensor
    ) -> None:
        policy, self._actor = actor.policy, actor
        head = next((item for item in heads if _is_mode_of(item, greedy_action)), None)
        declared = {**(_of_distribution(head) if head else {}), **policy.estimates}
        of_state = {name: item for name, item in declared.items() if not callable(item)}
        action, inputs = actor.actions.placeholder("estimated_action"), [policy.observation]
        of_action = {name: item(action) for name, item in declared.items() if callable(item)}
        of_greedy = {name: declared[name](policy.greedy_action) for name in of_action if name != "log_probability"}
        if "q" in of_state and of_state["q"].shape.rank == 2:
            if isinstance(actor.observations, MaskedObservations):
                of_state["q"] = tf.where_v2(actor.observations.mask_behind(policy.observation), of_state["q"], -np.inf)
            of_state.setdefault("value", tf.reduce_max(of_state["q"], 1))
            of_action["q"] = tf.gather(of_state["q"], action, batch_dims=1)
        elif "q" in of_greedy:
            of_state.setdefault("value", of_greedy["q"])
        inputs += [] if policy.state is None else [policy.state]
        self._alone: Any = function(inputs, of_state | of_greedy) if declared else lambda *_: {}
        self._with_action: Any = function([*inputs, action], of_state | of_action) if declared else lambda *_: {}

    def __call__(
        self, observation: np.ndarray, state: np.ndarray | None, action: np.ndarray | None, reward_scale: float
    ) -> dict[str, np.ndarray]:
        """For batches as the policy takes them."""
        inputs = [item for item in (observation, state, action) if item is not None]
        found = (self._alone if action is None else self._with_action)(*inputs)
        actions = self._actor.actions
        centre, radius = actions.centre, actions.radius
        shape = (-1, *(actions.space.shape or [len(centre)]))
        in_env_units: dict[str, Callable[[Any], Any]] = {
            "value": lambda value: reward_scale * value,
            "q": lambda q: reward_scale * q,
            "mean": lambda mean: np.reshape(centre + radius * mean, shape),
            "std": lambda std: np.reshape(radius * std, shape),
            "log_probability": lambda logp: logp - np.log(radius[radius > 0]).sum(),
        }
        return {name: in_env_units.get(name, np.asarray)(item).astype(item.dtype) for name, item in found.items()}


def of_squashed(gaussian: DiagGaussian, greedy_action: tf.Tensor) -> dict[str, Any]:
    """`Policy.estimates` for actions that are the tanh of a Gaussian's draw. `mean` is the tanh of its mean."""

    def std(_: tf.Tensor) -> tf.Tensor:
        points, weights = np.polynomial.hermite_e.hermegauss(_QUADRATURE_POINTS)
        actions = tf.tanh(gaussian.mean[..., None] + gaussian.std[..., None] * points) - greedy_action[..., None]
        return tf.sqrt(tf.nn.weighted_moments(actions, [2], weights.astype(np.float32))[1])

    def log_probability(action: tf.Tensor) -> tf.Tensor:
        inside = tf.clip_by_value(action, -1 + 1e-6, 1 - 1e-6)  # no draw reaches a bound
        return gaussian.logp(tf.atanh(inside))[:, 0] - tf.reduce_sum(tf.log1p(-tf.square(inside)), 1)

    return {"mean": greedy_action, "std": std, "log_probability": log_probability}


def _of_distribution(distribution: Distribution) -> dict[str, Any]:
    parts = _leaves(distribution)
    gaussians = [part for part in parts if isinstance(part, DiagGaussian)]
    columns = {
        "probabilities": [tf.nn.softmax(part.logits) for part in parts if isinstance(part, Categorical)],
        "mean": [part.mean for part in gaussians],
        "std": [part.std + tf.zeros_like(part.mean) for part in gaussians],
    }
    found = {name: tf.concat(tensors, 1) for name, tensors in columns.items() if tensors}
    return {**found, "log_probability": lambda action: distribution.logp(action)[:, 0]}


def _is_mode_of(distribution: Distribution, action: tf.Tensor) -> bool:
    """An agent that does more to it, such as squashing, acts by another distribution."""
    parameters = [part.logits if isinstance(part, Categorical) else part.mean for part in _leaves(distribution)]
    between = Subgraph([action], parameters)
    is_from_them = {item.name for item in between.inputs} == {item.name for item in parameters}
    return is_from_them and all(op.type in _OF_A_MODE for op in between.ops)


def _leaves(distribution: Any) -> list[Any]:
    parts = getattr(distribution, "parts", None)
    return [leaf for part in parts for leaf in _leaves(part)] if parts else [distribution]
