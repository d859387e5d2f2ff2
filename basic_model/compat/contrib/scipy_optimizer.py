"""Minimising a graph's loss with `scipy.optimize.minimize`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.compat.lookalike import load

__all__ = ["ScipyOptimizerInterface"]


class ScipyOptimizerInterface:
    """Minimises `loss` with `equalities` held at 0, and `inequalities` at 0 or above. Other keywords go to SciPy."""

    def __init__(
        self,
        loss: tf.Tensor,
        var_list: Sequence[tf.Variable] | None = None,
        equalities: Sequence[tf.Tensor] | None = None,
        inequalities: Sequence[tf.Tensor] | None = None,
        var_to_bounds: Mapping[tf.Variable, Any] | None = None,
        **optimizer_kwargs: Any,
    ) -> None:
        self.optimizer_kwargs = optimizer_kwargs
        self._vars = list(tf.trainable_variables() if var_list is None else var_list)
        self._shapes = [variable.shape.as_list() for variable in self._vars]
        self._objective = self._with_gradient(loss)
        kinds = {"eq": equalities or (), "ineq": inequalities or ()}
        self._constraints = [(kind, self._with_gradient(item)) for kind, items in kinds.items() for item in items]
        self._bounds = None if var_to_bounds is None else self._flat_bounds(var_to_bounds)
        self._values = [tf.placeholder(variable.dtype.base_dtype, variable.shape) for variable in self._vars]
        self._assign = tf.group(list(map(tf.assign, self._vars, self._values)))

    def minimize(
        self,
        session: tf.Session | None = None,
        feed_dict: Mapping[Any, Any] | None = None,
        fetches: Sequence[Any] | None = None,
        step_callback: Callable[[np.ndarray], None] | None = None,
        loss_callback: Callable[..., None] | None = None,
        **run_kwargs: Any,
    ) -> None:
        """Run SciPy's optimizer, and leave its result in the variables.

        `loss_callback` gets the `fetches` at each evaluation, and `step_callback` the flat weights at each step.
        """
        run = (session or tf.get_default_session()).run
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in self._shapes])

        def evaluate(flat: np.ndarray, tensors: Any) -> Any:
            parts = map(np.reshape, np.split(flat, ends[:-1]), self._shapes)
            run(self._assign, dict(zip(self._values, parts, strict=True)), **run_kwargs)
            return run(tensors, feed_dict)

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            (loss, gradient), fetched = evaluate(flat, [self._objective, list(fetches or ())])
            if loss_callback:
                loss_callback(*fetched)
            return np.asarray(loss).item(), gradient.astype(np.float64)

        def function_of(tensor: tf.Tensor) -> Callable[[np.ndarray], np.ndarray]:
            return lambda flat: np.asarray(evaluate(flat, tensor), np.float64)

        result = load("scipy.optimize").minimize(
            objective,
            np.concatenate([np.ravel(value) for value in run(self._vars)]).astype(np.float64),
            jac=True,
            # SciPy would choose what to pass by the name of the callback's argument.
            callback=step_callback and (lambda flat: step_callback(flat)),
            bounds=self._bounds,
            constraints=[
                {"type": kind, "fun": function_of(value), "jac": function_of(gradient)}
                for kind, (value, gradient) in self._constraints
            ],
            **{"method": "L-BFGS-B", **self.optimizer_kwargs},
        )
        evaluate(result.x, [])
        tf.logging.info("Optimization ended at %f: %s", result.fun, result.message)

    def _with_gradient(self, value: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        gradients = tf.gradients(value, self._vars, unconnected_gradients=tf.UnconnectedGradients.ZERO)
        return value, tf.concat([tf.reshape(gradient, [-1]) for gradient in gradients], 0)

    def _flat_bounds(self, bounds: Mapping[tf.Variable, Any]) -> np.ndarray:
        pairs = [
            [np.broadcast_to(bound, shape).ravel() for bound in bounds.get(variable, (-np.inf, np.inf))]
            for variable, shape in zip(self._vars, self._shapes, strict=True)
        ]
        return np.concatenate(pairs, axis=1).T
