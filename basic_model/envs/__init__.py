"""What is stepped, behind one batched interface. `GraphEnv` is the base of environments in TensorFlow ops."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
