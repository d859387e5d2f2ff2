"""What acting carries from one step of an episode to the next."""

from collections.abc import Mapping

import numpy as np

from basic_model.rl.policy import Policy, carried_inputs
from basic_model.spaces import Actions
from basic_model.support.arrays import Array, cast, is_finite, namespace
from basic_model.support.nests import packed

# A row for each episode. It is None if nothing is carried, and the recurrent state itself if only that is. Otherwise it
# is a structured array, or a dict in a program, whose parts have the names that they have in a `Batch`.
PolicyState = Array | None


class StateLayout:
    """Makes a policy's `PolicyState`, and takes it apart. With `has_starts` that also tells where episodes start."""

    def __init__(self, policy: Policy, actions: Actions, has_starts: bool = False) -> None:
        self._first_row: dict[str, np.ndarray] = {}
        for name, placeholder in carried_inputs(policy).items():
            self._first_row[name] = np.zeros(placeholder.shape[1:], placeholder.dtype.as_numpy_dtype)
        if policy.previous_action is not None:
            self._first_row["previous_action"] = actions.none()
        if has_starts:
            self._first_row["starts"] = np.array(True)
        self.names = tuple(self._first_row)
        self.is_plain = self.names == ("state",)

    def initial(self, rows: int) -> PolicyState:
        """The state at the start of so many episodes."""
        return self.joined({name: np.repeat(row[None], rows, 0) for name, row in self._first_row.items()})

    def parts(self, state: PolicyState) -> dict[str, Array]:
        if self.is_plain:
            return {"state": state}
        if state is None:
            return {}
        return {name: state[name] for name in self.names}

    def joined(self, parts: Mapping[str, Array]) -> PolicyState:
        """The reverse of `parts`. It leaves out those that aren't carried."""
        if not self.names:
            return None
        if self.is_plain:
            return parts["state"]
        carried = {name: cast(parts[name], row.dtype) for name, row in self._first_row.items()}
        if all(isinstance(part, np.ndarray) for part in carried.values()):
            return packed(carried)
        return carried

    def after(self, action: Array, next_state: Array | None) -> PolicyState:
        """The state after an action. Its reward is still 0, for `with_reward` to fill in."""
        if self.is_plain:
            return next_state
        xp = namespace(action)
        zeros = xp.zeros_like(action if len(action.shape) == 1 else action[:, 0])
        return self.joined({"state": next_state, "previous_action": action, "previous_reward": zeros, "starts": zeros})

    def with_reward(self, state: PolicyState, reward: Array) -> PolicyState:
        if "previous_reward" not in self.names:
            return state
        return self.joined(self.parts(state) | {"previous_reward": as_previous_reward(reward)})


def as_previous_reward(reward: Array) -> Array:
    """Rewards as a policy takes them. One that isn't finite counts as 0, or it would spoil the rest of its episode."""
    reward = cast(reward, np.float32)
    return namespace(reward).where(is_finite(reward), reward, np.float32(0))
