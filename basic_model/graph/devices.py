"""The devices that TensorFlow can use, and those that it will. It loads TensorFlow only when called."""

import os
from collections.abc import Iterable
from typing import Any

from basic_model.support.quiet_import import import_tensorflow


def get_available_gpus() -> list[str]:
    """The names of the GPUs that TensorFlow can use, such as `/device:GPU:0`."""
    import tensorflow.compat.v1 as tf

    # Listing logical devices would start the runtime, and with it claim their memory.
    return [f"/device:GPU:{index}" for index, _ in enumerate(tf.config.get_visible_devices("GPU"))]


def hide_gpus() -> None:
    """Keep this process's TensorFlow off the GPUs, before it has used any. A simulator can still draw there."""
    import_tensorflow()
    import tensorflow.compat.v1 as tf

    tf.config.set_visible_devices([], "GPU")


def let_gpu_memory_grow() -> None:
    """Have TensorFlow and JAX take a GPU's memory as they need it, unless the user has chosen otherwise.

    A session's own option isn't enough. A process has one allocator for each GPU, with the options of whatever opens it
    first, and tracing any function opens it for the eager runtime, which would take all.
    """
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def gpu_in_use(config: Any, devices: Iterable[str] = ("",)) -> str | None:
    """The GPU for ops that ask for these `devices`, in a session with this ConfigProto. None if all are on the CPU.

    A GPU that is visible isn't used if the config's `device_count` has none, or if every op asks for the CPU.
    """
    import tensorflow.compat.v1 as tf

    gpus = get_available_gpus()[: config.device_count.get("GPU")]
    asked = [tf.DeviceSpec.from_string(device) for device in set(devices)]
    indices = [spec.device_index or 0 for spec in asked if spec.device_type in (None, "GPU")]
    if not gpus or not indices:
        return None
    # An op that asks for a GPU which isn't there is placed on the first.
    return gpus[max((index for index in indices if index < len(gpus)), default=0)]


def device_for_xla(config: Any, devices: Iterable[str]) -> str:
    """The device to ask for in a compiled call, or "" if there is only the CPU.

    Left alone, TensorFlow puts the call on the first GPU, where it can't reach variables elsewhere.
    """
    if not get_available_gpus():
        return ""
    return gpu_in_use(config, devices) or "/device:CPU:0"
