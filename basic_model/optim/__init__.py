"""One pipeline from a loss to an update, reached through `Module._optimization_op`, `Optimizer` or `get_train_op`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
