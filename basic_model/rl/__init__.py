"""What agents are made of. The algorithms themselves are in `basic_model.agents`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
