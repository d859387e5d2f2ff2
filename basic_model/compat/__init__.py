"""TensorFlow 1.x code on today's stack: the namespace `tf`, and `run` for scripts that aren't changed at all."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
