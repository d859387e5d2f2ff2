"""The devices that TensorFlow can use. It loads TensorFlow only when called."""


def get_available_gpus() -> list[str]:
    """The names of the GPUs that TensorFlow can use, such as `/device:GPU:0`."""
    import tensorflow.compat.v1 as tf

    # Listing logical devices would start the runtime, and with it claim their memory.
    return [f"/device:GPU:{index}" for index, _ in enumerate(tf.config.get_visible_devices("GPU"))]
