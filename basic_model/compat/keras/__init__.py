"""The two Keras libraries of TensorFlow 1.x: the separate Keras 2.2.4 itself, and `tf.keras` on tf-keras."""
