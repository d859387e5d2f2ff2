"""Values that change with the step, computed in Python."""

import itertools
from collections.abc import Callable, Iterable

from basic_model.support.errors import InputError

__all__ = ["LinearSchedule", "PiecewiseSchedule", "linear_interpolation"]


def linear_interpolation(left: float, right: float, alpha: float) -> float:
    """Interpolate linearly between two values.

    Args:
        left: The value at `alpha` 0.
        right: The value at `alpha` 1.
        alpha: The fraction of the way from one to the other. It isn't clipped.

    Returns:
        `left + alpha * (right - left)`.
    """
    return left + alpha * (right - left)


class PiecewiseSchedule:
    """A value, such as a learning rate, that is interpolated between given steps.

    Args:
        endpoints: `(step, value)` pairs, sorted by step. Two with the same step make a jump.
        interpolation: Called as `interpolation(left, right, alpha)` with the values on either side, and the fraction
            of the way between their steps.
        outside_value: The value before the first step, and from the last on. Without it, the last step has its own
            value, and a step outside the endpoints is an error.

    Raises:
        InputError: `endpoints` is empty or isn't sorted.

    Examples:
        >>> from utility.schedule import PiecewiseSchedule
        >>> schedule = PiecewiseSchedule([(0, 0.0), (100, 1.0), (300, 0.5)], outside_value=0.5)
        >>> [schedule.value(step) for step in (50, 100, 200, 1000)]
        [0.5, 1.0, 0.75, 0.5]
    """

    def __init__(
        self,
        endpoints: Iterable[tuple[float, float]],
        interpolation: Callable[[float, float, float], float] = linear_interpolation,
        outside_value: float | None = None,
    ) -> None:
        self._endpoints = list(endpoints)
        steps = [step for step, _ in self._endpoints]
        if not steps or steps != sorted(steps):
            raise InputError(f"endpoints must be (step, value) pairs sorted by step, but the steps are {steps}.")
        self._interpolation, self._outside_value = interpolation, outside_value

    def value(self, t: float) -> float:
        """The schedule at one step.

        Args:
            t: The step.

        Returns:
            The interpolated value, or `outside_value`.

        Raises:
            InputError: `t` is outside the endpoints, and there is no `outside_value`.
        """
        for (start, left), (end, right) in itertools.pairwise(self._endpoints):
            if start <= t < end:
                return self._interpolation(left, right, (t - start) / (end - start))
        if self._outside_value is not None:
            return self._outside_value
        if t == self._endpoints[-1][0]:
            return self._endpoints[-1][1]
        raise InputError(f"Step {t} is outside the schedule's endpoints. Give it an outside_value.")


class LinearSchedule:
    """A value, such as epsilon-greedy's epsilon, that is annealed linearly and then held.

    Args:
        schedule_timesteps: The step at which it reaches `final_p`. With 0, it is always `final_p`.
        final_p: The value from then on.
        initial_p: The value at step 0.

    Attributes:
        schedule_timesteps: As given.
        final_p: As given.
        initial_p: As given.

    Examples:
        >>> from utility.schedule import LinearSchedule
        >>> epsilon = LinearSchedule(1000, final_p=0.25)
        >>> [epsilon.value(step) for step in (0, 500, 2000)]
        [1.0, 0.625, 0.25]
    """

    def __init__(self, schedule_timesteps: float, final_p: float, initial_p: float = 1.0) -> None:
        self.schedule_timesteps, self.final_p, self.initial_p = schedule_timesteps, final_p, initial_p

    def value(self, t: float) -> float:
        """The schedule at one step.

        Args:
            t: The step, from 0.

        Returns:
            A value between `initial_p` and `final_p`.
        """
        fraction = min(t / self.schedule_timesteps, 1.0) if self.schedule_timesteps else 1.0
        return linear_interpolation(self.initial_p, self.final_p, fraction)
