"""MultiBinary: several switches."""

import numpy as np
from gymnasium.spaces import MultiBinary

from basic_model.spaces.actions import Choices, actions_of


@actions_of.register(MultiBinary)
class MultiBinaryActions(Choices):
    def __init__(self, space: MultiBinary) -> None:
        super().__init__(space, np.full(space.shape, 2), 0)
