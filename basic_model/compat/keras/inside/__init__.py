"""The Keras inside TensorFlow 1.15, `tf.keras`. Each module here undoes what tf-keras has changed in one part of it."""
