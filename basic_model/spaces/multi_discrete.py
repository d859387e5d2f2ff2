"""MultiDiscrete: several choices."""

from gymnasium.spaces import MultiDiscrete

from basic_model.spaces.actions import Choices, actions_of


@actions_of.register(MultiDiscrete)
class MultiDiscreteActions(Choices):
    def __init__(self, space: MultiDiscrete) -> None:
        super().__init__(space, space.nvec, space.start)
