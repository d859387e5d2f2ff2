"""A run's callbacks: making those of the config, calling all in turn, and saving their state."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from basic_model.configuration import user_code
from basic_model.configuration.arguments import as_passed
from basic_model.configuration.sections import CallbackSettings
from basic_model.configuration.settings import SettingError
from basic_model.envs.calls import Call
from basic_model.envs.references import checked_arguments
from basic_model.rl.agent import Agent
from basic_model.support.errors import InputError, suggest
from basic_model.support.files import working_in
from basic_model.support.stateful import Stateful, misfits, restore, snapshot, track
from basic_model.training.callbacks import Callback
from basic_model.training.collect.collector import Collector
from basic_model.training.metrics import Row
from basic_model.training.outcomes import Hook

_EVENTS = [name for name in vars(Callback) if name.startswith("on_")]
# These columns are the run's own, even in a row that lacks them.
_RESERVED_COLUMNS = ("episode/return", "episode/length", "eval/return", "eval/length")
_HOW_TO_GIVE = "in train.callbacks or resume(…, callbacks=[…])"


class RunHandle:
    """The `Run` that callbacks are given. `callbacks.Run` describes its methods."""

    def __init__(self, agent: Agent, collector: Collector, run_dir: Path) -> None:
        self.agent = agent
        self.run_dir = run_dir
        self.step = 0
        self.logged: Row = {}
        self.wants_stop = False
        self.has_called_envs = False
        self.is_starting = False
        self._collector = collector
        # A callback may keep this in an attribute, which is then no part of that callback's state.
        track(self)

    def log(self, name: str, value: float) -> None:
        if not isinstance(name, str) or name in ("", "step"):
            raise InputError(f"A callback can't log a column called {name!r:.60}. Choose another name.")
        if np.size(value) != 1 or np.asarray(value).dtype.kind not in "biuf":
            raise InputError(f"A callback logged {value!r:.60} as {name}. Give one number, such as a mean.")
        self.logged[name] = float(np.ravel(value)[0])

    def log_image(self, name: str, array: npt.ArrayLike) -> None:
        # A subclass may use these two names for something else.
        Agent.log_image(self.agent, name, array)

    def log_video(self, name: str, frames: npt.ArrayLike, fps: float = 20) -> None:
        Agent.log_video(self.agent, name, frames, fps=fps)

    def stop(self) -> None:
        self.wants_stop = True

    def call_envs(self, method: str, *args: Any, repeat_on_resume: bool = True, **kwargs: Any) -> list[Any]:
        call = Call(method, args, kwargs, repeat_on_resume)
        if repeat_on_resume:
            self.has_called_envs = True
            if not call.can_be_saved():
                self._object_to_arguments(method)
        return self._collector.call_envs(call)

    def _object_to_arguments(self, method: str) -> None:
        problem = (
            f"The arguments of {method} aren't numbers, text or arrays, so they can't be saved, and a resumed run "
            "won't repeat that call."
        )
        if not self.is_starting:
            raise InputError(f"{problem} Pass plain data; or pass repeat_on_resume=False, and call it in on_start too.")
        # A resumed run calls on_start again.
        warnings.warn(f"{problem} Have on_start make it every time, with repeat_on_resume=False.", stacklevel=1)


class CallbackList(Stateful):
    """All the callbacks of a run, and its hook. A state is saved under its class's name, so their order may change.

    They are called in the `callers_folder`, if the run itself works in another.
    """

    def __init__(
        self,
        callbacks: Iterable[Callback],
        hook: Hook | None,
        agent: Agent,
        collector: Collector,
        run_dir: Path,
        callers_folder: Path | None = None,
    ) -> None:
        self._callers_folder = callers_folder
        self._callbacks = _by_name(callbacks)
        self._hook = hook
        self._collector = collector
        self.run = RunHandle(agent, collector, run_dir)
        # The states of those that the run once had, in case they come back.
        self._absent_states: dict[str, Any] = {}
        # The names of those that have changed the environments.
        self._changing_envs: set[str] = set()
        self._handlers: dict[str, dict[str, Callable[..., object]]] = {event: {} for event in _EVENTS}
        for name, callback in self._callbacks.items():
            track(callback)
            for event in _defined_events(callback):
                self._handlers[event][name] = getattr(callback, event)

    def handles(self, event: str) -> bool:
        return bool(self._handlers[event])

    def fire(self, event: str, step: int, *arguments: Any) -> None:
        """Call the method `event` of each callback that defines it."""
        self.run.step = step
        self.run.is_starting = event == "on_start"
        for name, handler in self._handlers[event].items():
            changes_before = self._collector.count_changes()
            with working_in(self._callers_folder):
                answer = handler(self.run, *arguments)
            if self._collector.count_changes() > changes_before:
                self._changing_envs.add(name)
            if isinstance(answer, bool | np.bool_):
                warnings.warn(f"What a callback's {event} returns is ignored. To stop, call run.stop().", stacklevel=1)

    def show_row(self, row: Row, step: int) -> None:
        self.fire("on_log", step, {"step": step, **row})

    def call_hook(self, row: Row) -> None:
        if self._hook is None:
            return
        with working_in(self._callers_folder):
            answer = self._hook(row)
        # A hook such as `lambda row: file.write(…)` returns something without meaning to stop.
        if isinstance(answer, bool | np.bool_) and answer:
            self.run.stop()

    def with_logged(self, row: Row) -> Row:
        """The row, with what the callbacks have logged since the last."""
        row = dict(row)
        taken = {*row, *_RESERVED_COLUMNS}
        for name, value in self.run.logged.items():
            row[f"callback/{name}" if name in taken else name] = value
        self.run.logged = {}
        return row

    def end(self, step: int) -> Row:
        """Call `on_end`, after the last save, and give what it has logged."""
        # What was logged earlier is in the checkpoint, for the row that it was meant for.
        self.run.logged = {}
        self.fire("on_end", step)
        return self.with_logged({})

    def check_missing(self, may_lack_any: bool) -> None:
        """Point out the callbacks that a resumed run lacks. Without its curriculum, it would train on another task."""
        for name, state in self._absent_states.items():
            if name in self._changing_envs and not may_lack_any:
                raise InputError(
                    f"The run had the callback {name}, which changes its environments. Give it {_HOW_TO_GIVE}. To go "
                    "on without it, add the override train.callbacks=[]."
                )
            if name not in self._changing_envs:
                outcome = ", and it gets its state back" if state else ""
                advice = f"To keep it, give it {_HOW_TO_GIVE}{outcome}."
                warnings.warn(f"The run had the callback {name}, and goes on without it. {advice}", stacklevel=1)

    def get_state(self) -> dict[str, Any]:
        states = {name: state for name, state in self._absent_states.items() if state}
        states |= {name: snapshot(callback) for name, callback in self._callbacks.items()}
        steering = sorted(self._changing_envs & self._callbacks.keys())
        return {"states": states, "logged": dict(self.run.logged), "steering": steering}

    def set_state(self, state: Mapping[str, Any]) -> Self:
        self.run.logged = dict(state["logged"])
        self._changing_envs = set(state["steering"])
        for name, saved in state["states"].items():
            if name not in self._callbacks:
                self._absent_states[name] = saved
            elif saved:
                _restore_callback(name, self._callbacks[name], saved)
        return self


def make_callbacks(configured: Iterable[CallbackSettings], given: Iterable[Callback] | Callback) -> list[Callback]:
    """Those of the config, and then those that were given."""
    callbacks = []
    for entry in configured:
        make = user_code.load(entry.name, "train.callbacks")
        callback = make(**checked_arguments(make, 0, as_passed(entry.kwargs, make), "train.callbacks"))
        if not isinstance(callback, Callback):
            raise SettingError("train.callbacks", f"{entry.name} must be a subclass of basic_model.Callback.")
        callbacks.append(callback)

    if not isinstance(given, Iterable):
        given = [given]
    callbacks += given
    for callback in callbacks:
        _check_kind(callback)
        _check_method_names(callback)
    return callbacks


def _by_name(callbacks: Iterable[Callback]) -> dict[str, Callback]:
    """The callbacks by their classes' names. The second of a class is `Name 2`."""
    named = {}
    counts = Counter[str]()
    for callback in callbacks:
        name = type(callback).__name__
        counts[name] += 1
        if counts[name] > 1:
            name = f"{name} {counts[name]}"
        named[name] = callback
    return named


def _restore_callback(name: str, callback: Callback, state: Mapping[str, Any]) -> None:
    if problems := misfits(callback, state):
        advice = "Give it the fields that it had, or rename its class to start it afresh:"
        raise InputError("\n  ".join([f"The saved state of {name} doesn't fit it. {advice}", *problems]))
    restore(callback, state)


def _check_kind(callback: object) -> None:
    if isinstance(callback, Callback):
        return
    if isinstance(callback, type) and issubclass(callback, Callback):
        raise InputError(f"callbacks has the class {callback.__name__}. Make one: {callback.__name__}().")
    advice = "A function of each logged row goes as hook=." if callable(callback) else "Subclass that."
    raise InputError(f"callbacks takes instances of basic_model.Callback, not {callback!r:.80}. {advice}")


def _check_method_names(callback: Callback) -> None:
    """Point out a method that looks like an event and is none, such as Stable-Baselines3's `_on_step`."""
    for name in dir(callback):
        looks_like_event = name.removeprefix("_").startswith("on_") and callable(getattr(callback, name))
        if name in _EVENTS or not looks_like_event:
            continue
        advice = "on_batch comes after each rollout." if "step" in name else suggest(name, _EVENTS)
        message = f"A run never calls {type(callback).__name__}.{name}. {advice}"
        if not _defined_events(callback):
            raise InputError(message)
        # One of its other methods may call it.
        warnings.warn(message, stacklevel=1)


def _defined_events(callback: Callback) -> list[str]:
    """The methods of `Callback` that it has replaced."""
    methods = {event: getattr(getattr(callback, event), "__func__", None) for event in _EVENTS}
    return [event for event, method in methods.items() if method is not getattr(Callback, event)]
