"""`Callback`: the user's code inside a run, and the `Run` that it is given. Importing this loads no TensorFlow."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from basic_model.training.outcomes import Evaluation

if TYPE_CHECKING:
    from basic_model.rl.agent import Agent
    from basic_model.rl.batch import Batch


class Run(Protocol):
    """What a callback can see and do. It is valid from `on_start` to `on_end`."""

    @property
    def agent(self) -> "Agent":
        """The agent that is being trained."""

    @property
    def step(self) -> int:
        """The environment steps so far."""

    @property
    def run_dir(self) -> Path:
        """The run's folder."""

    def log(self, name: str, value: float) -> None:
        """Put a number into the column `name` of the next row of `log.txt` and TensorBoard. The latest one counts.

        Raises:
            InputError: The value isn't one number, or the name is `step`.
        """

    def stop(self) -> None:
        """Have the run save and stop before its next batch. It can be resumed."""

    def call_envs(self, method: str, *args: Any, repeat_on_resume: bool = True, **kwargs: Any) -> list[Any]:
        """Call a method of every training environment, through wrappers, subprocesses and workers.

        The environments of evaluation get no calls.

        Args:
            method: Its name. The outermost wrapper that has it answers. Any other attribute gives its value.
            *args: Its arguments.
            repeat_on_resume: Whether a resumed run makes it again, as it brings its environments back. Turn that off
                for one that only asks, or that writes a file.
            **kwargs: Its keyword arguments.

        Returns:
            Each environment's answer, or one answer if the method is a vector environment's own.

        Raises:
            InputError: There is no such method, or the environment is compiled.
        """


class Callback:
    """Subclass it, define any of these methods, and give it as `train(…, callbacks=[…])` or in `train.callbacks`.

    One that is also `Stateful` is saved with the run. If a method raises, the run is saved first.
    """

    def on_start(self, run: Run) -> None:
        """Before the first step, and again whenever the run is resumed, once this callback has its state back."""

    def on_batch(self, run: Run, batch: "Batch") -> None:
        """After the agent has learned from `batch`, whose arrays are [time, env, ...] and as the policy saw them."""

    def on_evaluation(self, run: Run, evaluation: Evaluation) -> None:
        """After each of the run's evaluations, and before its row of the logs is written."""

    def on_end(self, run: Run) -> None:
        """After the last save, whether the run has finished or was stopped."""
