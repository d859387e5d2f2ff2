"""The separate Keras, up to 2.3, over tf-keras."""
