"""The commonly used part of `tf.contrib`, with the signatures and variable names of TensorFlow 1.15."""
