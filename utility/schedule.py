"""Values that change with the step, computed in Python."""

import itertools
from collections.abc import Callable, Iterable

from basic_model.support.errors import InputError

__all__ = ["LinearSchedule", "PiecewiseSchedule", "linear_interpolation"]


def linear_interpolation(left: float, right: float, alpha: float) -> float:
    return left + alpha * (right - left)


class PiecewiseSchedule:
    """Interpolates between (step, value) pairs. Before the first and from the last on, it is `outside_value`."""

    def __init__(
        self,
        endpoints: Iterable[tuple[float, float]],
        interpolation: Callable[[float, float, float], float] = linear_interpolation,
        outside_value: float | None = None,
    ) -> None:
        self._endpoints = list(endpoints)
        steps = [step for step, _ in self._endpoints]
        if not steps or steps != sorted(steps):
            raise InputError(f"endpoints must be (step, value) pairs with rising steps, but those are {steps}.")
        self._interpolation, self._outside_value = interpolation, outside_value

    def value(self, t: float) -> float:
        for (start, left), (end, right) in itertools.pairwise(self._endpoints):
            if start <= t < end:
                return self._interpolation(left, right, (t - start) / (end - start))
        if self._outside_value is not None:
            return self._outside_value
        if t == self._endpoints[-1][0]:
            return self._endpoints[-1][1]
        raise InputError(f"Step {t} is outside the schedule's endpoints. Give it an outside_value.")


class LinearSchedule:
    """From `initial_p` to `final_p` over `schedule_timesteps`, and then `final_p`."""

    def __init__(self, schedule_timesteps: float, final_p: float, initial_p: float = 1.0) -> None:
        self.schedule_timesteps, self.final_p, self.initial_p = schedule_timesteps, final_p, initial_p

    def value(self, t: float) -> float:
        fraction = min(t / self.schedule_timesteps, 1.0) if self.schedule_timesteps else 1.0
        return linear_interpolation(self.initial_p, self.final_p, fraction)
