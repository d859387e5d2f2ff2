"""Values that each device has its own copy of: a list, with one nest for each replica."""

from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.graph import trees
from basic_model.graph.ownership import host_session
from basic_model.graph.randomness import RandomStream
from basic_model.support.errors import InputError

__all__ = ["drift", "first", "local_devices", "mean", "random_streams", "replicate", "sum"]


def local_devices() -> list[str]:
    """The GPUs, or else the logical CPUs, of the Model that is being built, or else of this process."""
    session = host_session()
    devices = session.list_devices() if session else tf.config.list_logical_devices()
    gpus, cpus = ([item for item in devices if item.device_type == kind] for kind in ("GPU", "CPU"))
    return ["/" + item.name.rpartition("/")[2] for item in gpus or cpus]


def replicate(value: Any, devices: Sequence[str] | None = None) -> list[Any]:
    """A copy of the nest on each device."""
    copies = []
    for device in devices or local_devices():
        with tf.device(device):
            copies.append(trees.map_leaves(tf.identity, value))
    return copies


def first(values: Sequence[Any]) -> Any:
    return _checked(values)[0]


def sum(values: Sequence[Any]) -> list[Any]:
    """The sum over the replicas, for each of them."""
    if len(_checked(values)) == 1:
        return list(values)
    return [trees.map_leaves(lambda *parts: tf.add_n(parts), *values)] * len(values)


def mean(values: Sequence[Any]) -> list[Any]:
    """The mean over the replicas, for each of them."""
    return sum(values) if len(values) == 1 else [trees.scalar_div(first(sum(values)), len(values))] * len(values)


def random_streams(count: int | None = None) -> list[RandomStream]:
    """One stream for each replica. No two draw the same numbers, and all are saved with the run."""
    return [RandomStream() for _ in range(count or len(local_devices()))]


def drift(values: Sequence[Any]) -> tf.Tensor:
    """(largest - smallest) / largest of the replicas' squared norms: 0 while they are in step."""
    norms = tf.stack([trees.inner_product(value, value) for value in _checked(values)])
    return tf.div_no_nan(tf.reduce_max(norms) - tf.reduce_min(norms), tf.reduce_max(norms))


def _checked(values: Sequence[Any]) -> Sequence[Any]:
    if not isinstance(values, list | tuple) or not values:
        raise InputError(f"Give a list with one value for each replica, not {values!r:.60}.")
    return values
