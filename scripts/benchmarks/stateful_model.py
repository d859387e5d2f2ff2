"""A model of any size for measuring checkpoints."""

from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model import Model
from utility.stateful import Stateful


@Stateful.infer_class_state
class Filled(Model, Stateful):
    """Half of it is a variable and half an array. Both hold one number, so that a mix of two checkpoints shows."""

    array: np.ndarray

    def __init__(self, folder: Path, megabytes: float) -> None:
        self.array = np.zeros(int(megabytes * 1e6 / 8), np.float32)
        args = {"model_name": folder.name, "model_root_dir": str(folder.parent), "keep": 1}
        super().__init__("filled", args, save=True, verbose=False)

    def _build_graph(self) -> None:
        self.variable, number = tf.Variable(tf.zeros(self.array.shape)), tf.placeholder(tf.float32, ())
        self._fill = self.function([number], [], [self.variable.assign(tf.fill(self.array.shape, number))])

    def fill(self, number: int) -> None:
        self._fill(number)
        self.array[:] = number

    def number(self) -> int:
        (number,) = np.unique([self.sess.run(self.variable), self.array])
        return int(number)
