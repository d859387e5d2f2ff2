"""All that is known of earlier formats. What is read goes through here, and the rest of the code sees only the newest.

| Format | Written by | Step to the next |
|---|---|---|
| 1 | Release 0.1 | `from_format_1.py` |
| 2 | Development versions of 0.2 | `from_format_2.py` |
| 3 | Release 0.2 | `from_format_3.py` |

A new format appends a step to `_STEPS`. Nothing here imports TensorFlow, as a run's config is read without it.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from basic_model.storage.migrations import from_format_1, from_format_2, from_format_3
from basic_model.storage.migrations.agents import drop_retired_fields as drop_retired_fields
from basic_model.storage.migrations.blueprints import complete_blueprint as complete_blueprint
from basic_model.storage.migrations.blueprints import complete_normalizer as complete_normalizer
from basic_model.storage.migrations.bulk import read_all_but_replay
from basic_model.storage.migrations.configs import run_config as run_config
from basic_model.storage.migrations.configs import run_record as run_record
from basic_model.storage.migrations.configs import sweep_description as sweep_description
from basic_model.storage.migrations.configs import sweep_overrides as sweep_overrides
from basic_model.storage.migrations.configs import without_unset_leftovers as without_unset_leftovers
from basic_model.storage.migrations.own_settings import with_own_settings as with_own_settings
from basic_model.storage.migrations.variables import filled_in as filled_in
from basic_model.storage.migrations.variables import may_be_needed as may_be_needed
from basic_model.storage.migrations.variables import untrained_slots as untrained_slots
from basic_model.storage.migrations.weights_files import take_extras as take_extras

# Each changes a checkpoint's state in place.
_STEPS: list[Callable[[dict[str, Any]], None]] = [from_format_1.migrate, from_format_2.migrate, from_format_3.migrate]
FORMAT_VERSION = len(_STEPS) + 1


def manifest(stored: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint's manifest with today's keys. Up to format 3, a folder's checkpoints are one line of training."""
    return {"line": "", "outranks_earlier": False, **stored}


def checkpoint_state(state: dict[str, Any], stored_format: int, prefix: Path) -> dict[str, Any]:
    """The state of the checkpoint at `prefix`, in the newest format."""
    if stored_format <= 3:
        state = read_all_but_replay(state, prefix)
        from_format_3.adopt_newest_settings(state, prefix)
    for migrate in _STEPS[stored_format - 1 :]:
        migrate(state)
    return state
