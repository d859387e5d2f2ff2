"""YAML, declared settings, overrides, and references to users' code. It loads no TensorFlow."""
