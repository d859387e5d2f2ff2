"""Bringing an environment back to where it was: by copying its attributes, or else by replaying its actions.

It is replayed if it holds something that can't be copied, such as Box2D's world. State can also lie where no attribute
shows it, as in a module's variables or in PyBullet's server. So the copy is put to a test before it is trusted: one
early step of the run is taken again from a copy, and must give what it gave then.
"""

import copy
import zlib
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from basic_model.envs.attributes import Attributes
from basic_model.envs.calls import Call, repeat
from basic_model.envs.infos import plain_data
from basic_model.envs.wrapper_state import Entry, Wrappers
from basic_model.support.errors import not_exiting
from basic_model.support.nests import leaves_of
from basic_model.support.seeds import global_random_states, set_global_random_states
from basic_model.support.state.contents import checksum

MAX_REPLAYED_STEPS = 100_000
MAX_REPLAYED_BYTES = 2**25
NOT_REPEATED = "the same random state and actions led somewhere else"

# A replay starts from a snapshot that was taken before some reset. To keep their cost out of sight, those lie this
# many steps apart for each value in one. An environment that seems copyable will hardly ever need them.
_STEPS_FOR_EACH_VALUE = 4
_STEPS_FOR_EACH_COPYABLE_VALUE = 50
_FEWEST_STEPS_IF_COPYABLE = 4096
# The test waits for the observation to differ from that after the seeding, which a new environment would also show.
_LATEST_TEST_STEP = 100
_CALL = "call"

# A snapshot of the attributes; or a function that is given the simulation, and sets what is known of them.
RestorePoint = dict[str, Any] | Callable[[Any], None]


@dataclass
class Log:
    """All that has been done to an environment since the restore point `origin`.

    Attributes:
        is_first: Whether the environment had never been reset at that point.
        events: Its resets and calls. Each is the number of actions before it, and its seed or `_CALL`.
        is_whole: False once there have been too many actions to keep.
    """

    origin: RestorePoint
    is_first: bool
    actions: list[Any] = field(default_factory=list)
    events: list[tuple[int, Any]] = field(default_factory=list)
    is_whole: bool = True


class Simulation(ABC):
    """An environment in its wrappers, which keeps the history that it takes to bring it back.

    A subclass does the work of `reset` and `step`. Their results are tuples that begin with the observation and end
    with `info`.

    Args:
        layers: The wrappers from the outermost, and then the environment itself.
        attributes: Those of the layers, and of anything else that is part of the state.
        owns_process: Whether `random` and `np.random` are this environment's alone, and so part of its state.

    Attributes:
        latest: The result of the last reset or step. None if the environment has been copied since.
    """

    def __init__(self, layers: Sequence[Any], attributes: Attributes, owns_process: bool = False) -> None:
        self.layers = layers
        self.attributes = attributes
        self._wrappers = Wrappers(layers)
        self._owns_process = owns_process
        self._seed: Any = None
        self._has_been_reset = False
        self._log = Log({}, is_first=True)
        self._steps_between_origins = 0
        self._test: dict[str, Any] | None = None
        self._first_observation: int | None = None
        self._steps_before_test = 0
        # A step needs more than its usual work when the log has this many actions.
        self._length_to_watch = 0
        self._return: Any = 0.0
        self._copied_outcome: dict[str, Any] = {}
        self.latest: tuple[Any, ...] | None = None

    @abstractmethod
    def do_reset(self, seed: Any) -> tuple[Any, ...]: ...

    @abstractmethod
    def do_step(self, action: Any) -> tuple[Any, ...]:
        """Step the environment. The second item of the result is the reward."""

    def do_call(self, call: Call) -> Any:
        with not_exiting():
            return call.on(self.layers)

    def reset(self, seed: Any) -> Any:
        log = self._log
        if seed is not None or not log.is_whole or len(log.actions) >= self._steps_between_origins:
            self._begin_log()
        if seed is not None:
            self._seed = seed
        self._log.events.append((len(self._log.actions), seed))
        self._return = 0.0
        self.latest = self._watched_reset(seed)
        if seed is not None:
            self._first_observation = _checksum_of_numbers(self.latest[0])
        return self.latest

    def step(self, action: Any) -> Any:
        actions = self._log.actions
        # The environment may change the action.
        actions.append(action.copy() if type(action) is np.ndarray else action)
        result = self._watched_step(action) if len(actions) > self._length_to_watch else self.do_step(action)
        self._return = self._return + result[1]
        self.latest = result
        return result

    def call(self, call: Call) -> Any:
        answer = self.do_call(call)
        if call.is_repeated:
            self._log.events.append((len(self._log.actions), _CALL))
        return answer

    def attributes_checksum(self) -> object:
        return checksum(self.attributes.snapshot().changes)

    def wrapper_entries(self) -> list[Entry]:
        return self._wrappers.entries()

    def restore_wrappers(self, entries: Sequence[Entry], frozen: bool) -> list[Entry]:
        """Give the wrappers their saved state. Returns the entries that are left, for wrappers further inside."""
        return self._wrappers.restore(entries, frozen)

    def outcome(self) -> dict[str, Any]:
        """Where the episode stands: a checksum of its `observation`, its `return` so far, and the numbers in `info`."""
        if self.latest is None:
            return self._copied_outcome
        return {
            "observation": _checksum_of_numbers(self.latest[0]),
            "return": float(np.sum(self._return)),
            "info": plain_data(self.latest[-1], with_text=False),
        }

    def save(self, with_episode: bool) -> dict[str, Any]:
        """The state for `bring_back`. Without the episode under way, it is only good for starting new ones."""
        snapshot = self.attributes.snapshot()
        state = {"seed": self._seed, "construction": self.attributes.construction, "episode": None}
        state["now"] = self._restore_point(snapshot.changes)
        if with_episode and self._has_been_reset:
            log = self._log
            state["episode"] = {
                "uncopied": snapshot.uncopied,
                "test": self._test,
                "outcome": self.outcome(),
                "origin": log.origin,
                "is_first": log.is_first,
                "actions": _stacked(log.actions) if log.is_whole else None,
                "events": list(log.events),
            }
        return state

    def bring_back(self, state: Mapping[str, Any], calls: Sequence[Call]) -> str | None:
        """Bring the environment to where `save` found it.

        Args:
            state: What that gave.
            calls: All that the environment has had. They are made again, as they may reach beyond its attributes.

        Returns:
            Why the episode under way can't go on, if so. The attributes are back even then.
        """
        episode = state["episode"]
        self.attributes.take_construction(state["construction"])
        self._seed = state["seed"]
        is_replayed_from_new = episode and episode["uncopied"] and episode["is_first"] and _is_whole(episode)
        if self._seed is not None and not is_replayed_from_new:
            # An environment may open its simulator only as it is first reset.
            self._watched_reset(self._seed)

        logged = sum(event == _CALL for _, event in episode["events"]) if episode else 0
        waiting = deque(calls)
        while len(waiting) > logged:
            repeat(waiting.popleft(), self.do_call)
        reason = None
        # Unless it is replayed, it has no actions to replay until its next reset.
        self._log = Log({}, is_first=False, is_whole=False)
        if episode:
            self._test = episode["test"]
            if not episode["uncopied"] and self._passes_test() and not self._go_to(state["now"], waiting):
                self._return = episode["outcome"]["return"]
                self._copied_outcome = episode["outcome"]
                self.latest = None
                return None
            if not (reason := self._replay(episode, waiting)):
                return None
        self._go_to(state["now"], waiting)
        return reason

    def _watched_reset(self, seed: Any) -> tuple[Any, ...]:
        """Reset the environment. The first time, also find out which wrappers change observations."""
        if self._has_been_reset:
            return self.do_reset(seed)
        self._has_been_reset = True
        with self._wrappers.watching_a_reset():
            return self.do_reset(seed)

    def _begin_log(self) -> None:
        snapshot = self.attributes.snapshot()
        self._log = Log(self._restore_point(snapshot.changes), is_first=not self._has_been_reset)
        if snapshot.uncopied:
            self._steps_between_origins = _STEPS_FOR_EACH_VALUE * snapshot.size
        else:
            self._steps_between_origins = max(_STEPS_FOR_EACH_COPYABLE_VALUE * snapshot.size, _FEWEST_STEPS_IF_COPYABLE)
        self._length_to_watch = 0

    def _watched_step(self, action: Any) -> tuple[Any, ...]:
        """A step with extra work: it may overflow the log, or become the step by which a copy is tested."""
        log = self._log
        most_actions = min(MAX_REPLAYED_STEPS, MAX_REPLAYED_BYTES // max(getattr(action, "nbytes", 1), 1))
        if len(log.actions) > most_actions:
            log.actions.clear()
            log.is_whole = False
        self._length_to_watch = 0 if self._test is None else most_actions
        if self._test is not None:
            return self.do_step(action)
        self._steps_before_test += 1
        is_as_new = self.outcome().get("observation") == self._first_observation
        if is_as_new and self._steps_before_test < _LATEST_TEST_STEP:
            return self.do_step(action)
        return self._step_for_test(action)

    def _step_for_test(self, action: Any) -> tuple[Any, ...]:
        snapshot = self.attributes.snapshot()
        if snapshot.uncopied:
            self._test = {}
            return self.do_step(action)
        before = {"attributes": snapshot.changes, "global_random": global_random_states()}
        kept_action = plain_data(action)
        result = self.do_step(action)
        if _checksum_of_numbers(global_random_states()) == _checksum_of_numbers(before["global_random"]):
            del before["global_random"]
        self._test = {"before": before, "action": kept_action, "result": _checksum_of_numbers(result[:2])}
        return result

    def _passes_test(self) -> bool:
        """Whether a copy is all that a step depends on. One that has hardly moved yet has no test."""
        if not self._test:
            return True
        # State that lies outside may be as it was by chance, but hardly both before and after the step.
        for _ in range(2):
            self._go_to(self._test["before"], deque())
            try:
                result = self.do_step(copy.copy(self._test["action"]))
            except Exception:
                return False
            if _checksum_of_numbers(result[:2]) != self._test["result"]:
                return False
        return True

    def _replay(self, episode: Mapping[str, Any], calls: deque[Call]) -> str | None:
        """Do again all that the log holds, which also writes the log anew. Gives why that fails, if it does."""
        cause = f"{episode['uncopied'] or 'some of its state'} can't be copied"
        if not _is_whole(episode):
            limits = f"{MAX_REPLAYED_STEPS:,} steps or {MAX_REPLAYED_BYTES // 2**20} MB of actions"
            return f"{cause}, and it is replayed for at most {limits}"
        self._go_to(episode["origin"], deque())
        self._begin_log()
        events = deque(episode["events"])
        try:
            for number, action in enumerate([*episode["actions"], None]):
                while events and events[0][0] == number:
                    if (event := events.popleft()[1]) != _CALL:
                        self.reset(event)
                    elif calls:
                        repeat(calls.popleft(), self.call)
                if number < len(episode["actions"]):
                    self.step(copy.copy(action))
        except Exception as error:
            return f"{cause}, and replaying its actions raised {error!r:.200}"
        now, then = self.outcome(), episode["outcome"]
        if all(np.array_equal(now[key], then[key], equal_nan=True) for key in then if key != "info"):
            return None
        return f"{cause}, and {NOT_REPEATED}"

    def _restore_point(self, changes: dict[str, Any]) -> dict[str, Any]:
        if self._owns_process:
            return {"attributes": changes, "global_random": global_random_states()}
        return {"attributes": changes}

    def _go_to(self, point: RestorePoint, calls: deque[Call]) -> list[str]:
        """Make any calls that are left, and then set the attributes. Gives those that don't come back."""
        while calls:
            repeat(calls.popleft(), self.do_call)
        if callable(point):
            point(self)
            return []
        lost = self.attributes.restore(point["attributes"])
        if "global_random" in point:
            set_global_random_states(point["global_random"])
        return lost


def _is_whole(episode: Mapping[str, Any]) -> bool:
    return episode["actions"] is not None


def _stacked(actions: list[Any]) -> Any:
    """The actions as one array, if they are alike. Within a vector, nested actions come as dicts and tuples."""
    if all(isinstance(action, np.ndarray | np.generic) for action in actions):
        return np.array(actions)
    return plain_data(actions)


def _checksum_of_numbers(value: Any) -> int:
    """A checksum of the numbers and text in an observation, in any nest."""
    arrays = map(np.asarray, leaves_of(value))
    return zlib.crc32(b"".join(array.tobytes() for array in arrays if not array.dtype.hasobject))
