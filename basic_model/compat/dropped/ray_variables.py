"""`ray.experimental.tf_utils`, with which programs passed weights between Ray's workers."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.subgraph import ancestors


def unflatten(vector: np.ndarray, shapes: Sequence[Sequence[int]]) -> list[np.ndarray]:
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])
    if len(vector) != ends[-1]:
        raise ValueError(f"These variables hold {ends[-1]} numbers, but the vector has {len(vector)}.")
    return [part.reshape(shape) for part, shape in zip(np.split(vector, ends[:-1]), shapes, strict=True)]


class TensorFlowVariables:
    """Gets and sets the variables that `output` depends on, and any `input_variables`."""

    def __init__(self, output: Any, sess: tf.Session | None = None, input_variables: Any = None) -> None:
        roots = [getattr(item, "op", item) for item in tf.nest.flatten(output)]
        used = ancestors(roots, lambda op: [*(tensor.op for tensor in op.inputs), *op.control_inputs])
        variables = [variable for variable in tf.global_variables() if variable.op in used]
        self.sess = sess
        self.variables = OrderedDict((item.op.name, item) for item in [*variables, *(input_variables or ())])
        self.placeholders, self.assignment_nodes = {}, {}
        for name, variable in self.variables.items():
            self.placeholders[name] = tf.placeholder(variable.dtype.base_dtype, variable.shape, f"Placeholder_{name}")
            self.assignment_nodes[name] = variable.assign(self.placeholders[name])

    def set_session(self, sess: tf.Session) -> None:
        self.sess = sess

    def get_flat_size(self) -> int:
        return sum(variable.shape.num_elements() for variable in self.variables.values())

    def get_flat(self) -> np.ndarray:
        return np.concatenate([np.ravel(value) for value in self.get_weights().values()])

    def set_flat(self, new_weights: np.ndarray) -> None:
        arrays = unflatten(new_weights, [variable.shape.as_list() for variable in self.variables.values()])
        self.set_weights(dict(zip(self.variables, arrays, strict=True)))

    def get_weights(self) -> dict[str, np.ndarray]:
        return self._session().run(dict(self.variables))

    def set_weights(self, new_weights: Mapping[str, np.ndarray]) -> None:
        names = [name for name in new_weights if name in self.variables]
        if not names:
            raise ValueError("None of these weights has the name of a variable here. Build each copy in its own graph.")
        feeds = {self.placeholders[name]: new_weights[name] for name in names}
        self._session().run([self.assignment_nodes[name] for name in names], feeds)

    def _session(self) -> tf.Session:
        if self.sess is None:
            raise ValueError("There is no session yet. Pass one, or call set_session.")
        return self.sess
