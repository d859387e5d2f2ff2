"""Writes docs/settings.md from the settings' declarations: `.venv/bin/python -m scripts.settings_page`."""

import dataclasses
import json
import typing
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from basic_model.agents import AGENTS
from basic_model.configuration import user_code
from basic_model.configuration.sections import EnvSettings, TrainSettings
from basic_model.configuration.settings import declaration, describe_kind, setting_names
from basic_model.optim.settings import OptimizerSettings
from basic_model.rl import AgentSettings, OffPolicySettings

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
INTRODUCTION = """# Settings

`scripts/settings_page.py` writes this page from the declarations. A setting marked ↻ may be changed when a run is
resumed. [Configs](configs.md) says how they are written.
"""


def default_of(cls: Any, name: str) -> str:
    field = cls.__dataclass_fields__[name]
    value = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
    return "required" if value is dataclasses.MISSING else f"`{value if isinstance(value, str) else json.dumps(value)}`"


def table(cls: type, names: Iterable[str]) -> str:
    rows = ["| Setting | Default | Takes | Meaning |", "|---|---|---|---|"]
    for name in names:
        declared = declaration(cls, name)
        bounds = [
            f"{word} {declared[key]:,}"
            for word in ("at least", "above", "at most", "below")
            if declared.get(key := word.replace(" ", "_")) is not None
        ]
        kind = ", ".join([describe_kind(typing.get_type_hints(cls)[name]), *bounds])
        rows.append(
            f"| `{name}`{' ↻' * declared['adjustable']} | {default_of(cls, name)} | {kind} | {declared['doc']} |"
        )
    return "\n".join(rows)


def section(title: str, cls: type) -> str:
    """Its own settings, and the defaults in which it differs from its base."""
    base = cls.__mro__[1]
    inherited = setting_names(base) if dataclasses.is_dataclass(base) else []
    changed = [
        f"`{name}` {default_of(cls, name)}" for name in inherited if default_of(cls, name) != default_of(base, name)
    ]
    own = table(cls, [name for name in setting_names(cls) if name not in inherited])
    return f"## {title}\n\n{own}\n" + (f"\nOther defaults: {', '.join(changed)}.\n" if changed else "")


def page() -> str:
    classes: dict[str, type] = {
        "`env`": EnvSettings,
        "`train`": TrainSettings,
        "The optimizer: under `agent`, or in a Module's `args`": OptimizerSettings,
        "`agent`: every agent": AgentSettings,
        "`agent`: DQN, SAC and TD3": OffPolicySettings,
        **{
            f"`agent`: `algorithm: {name}`": user_code.load(reference, name).Settings
            for name, reference in AGENTS.items()
        },
    }
    return "\n".join([INTRODUCTION, *(section(title, cls) for title, cls in classes.items())])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
