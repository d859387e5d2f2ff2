"""A config as it is written: a YAML file, the files that it extends, and the overrides, merged in layers."""

import copy
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from basic_model.configuration import user_code, variables
from basic_model.configuration.arguments import from_python, is_form
from basic_model.configuration.nested import MAX_DEPTH, keys_in
from basic_model.configuration.sections import PAST, RANDOM
from basic_model.configuration.settings import SettingError
from basic_model.configuration.yaml_reader import Document, parse_yaml, read_mapping
from basic_model.support.errors import InputError, suggest
from basic_model.support.files import StrPath, user_path

ConfigSource = StrPath | Mapping[str, Any]
Overrides = Iterable[str] | Mapping[str, Any]

SECTIONS = ("env", "agent", "train")
MAX_EXTENDS = 16
ATARI_ID = re.compile("^ALE/|NoFrameskip-v")

# The settings that hold several entries, for which null means none.
_COLLECTIONS = {
    "env.kwargs": dict,
    "env.wrappers": list,
    "env.log_info": list,
    "env.players": list,
    "env.keep_info": list,
    "train.eval_env": dict,
    "train.callbacks": list,
    "train.trackers": list,
}
_LISTS = {key.partition(".")[2] for key, kind in _COLLECTIONS.items() if kind is list}
# The name of one of Gymnasium's wrappers may start with these.
_GYMNASIUM_PREFIXES = ("", "gymnasium", "gym", "wrappers")


class Origin(NamedTuple):
    """Where a key was set.

    `place` is such as `mine.yaml, line 3`, and empty for a config that is a mapping. `layer` counts the sources from
    0 for the first base, and all overrides of one call are one layer.
    """

    place: str
    layer: int
    is_override: bool = False


@dataclass(frozen=True)
class Config:
    """Merged sections that haven't been checked yet.

    Attributes:
        data: The settings of each section. Text with `${NAME}` is `Expanded`, an argument such as `off` is
            `Ambiguous`, and a class or function from Python is an `ObjectReference`.
        origins: Where each dotted key was set. The empty key stands for the whole.
        strays: The entries at the top level that are no section.
    """

    data: dict[str, Any] = field(default_factory=lambda: {section: {} for section in SECTIONS})
    origins: dict[str, Origin] = field(default_factory=dict)
    strays: dict[str, Any] = field(default_factory=dict)

    def overridden(self, overrides: Overrides) -> "Config":
        """This config under `overrides`, as one more layer."""
        config, layer = self, _next_layer(self)
        for key, value in _override_items(overrides):
            config = _with_override(config, key, value, layer)
        return config

    def with_arguments_of(self, stored: "Config") -> "Config":
        """Give each wrapper and callback that is named without `kwargs` those that it has in `stored`.

        An override replaces a list whole, so a user who only says where the code has moved would otherwise lose them.
        """
        data = copy.deepcopy(self.data)
        unmatched = list(user_code.named_entries(stored.data))
        for entry in user_code.named_entries(data):
            old = next((old for old in unmatched if _is_same_list_entry(old, entry)), None)
            if old is not None:
                unmatched.remove(old)
                if "kwargs" in old.holder:
                    entry.holder.setdefault("kwargs", old.holder["kwargs"])
        return replace(self, data=data)

    def layer(self, key: str) -> int:
        """The last layer that set a dotted key, or any key under it. It is -1 if none did."""
        layers = [origin.layer for name, origin in self.origins.items() if _is_within(name, key)]
        return max(layers, default=-1)

    def is_overridden(self, key: str) -> bool:
        """Whether a dotted key has its value from an override."""
        return key in self.origins and self.origins[key].is_override

    def located(self, key: str, message: str) -> str:
        """`message`, after the file and line or the override that set `key`, or else the nearest key above it."""
        while key and key not in self.origins:
            key = key.rpartition(".")[0]
        if key in self.origins and self.origins[key].place:
            return f"{self.origins[key].place}: {message}"
        return message

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Say where each bad setting of the block was written, and keep the values of variables out of any error."""
        with variables.hiding_in_errors(variables.values_in(self.data)):
            try:
                yield
            except SettingError as error:
                messages = [self.located(key, message) for key, message in error.problems]
                raise InputError("\n".join(messages)) from None


def read_config(source: ConfigSource | Config, overrides: Overrides = ()) -> Config:
    """Merge a config that the user has written with those that it extends, and with `overrides`."""
    if isinstance(source, Config):
        config = source
    elif isinstance(source, Mapping):
        config = _extended(Document(from_python(source), {}), None, [])
    else:
        path = config_path(source)
        config = _extended(_read(path), path, [path.resolve()])
    return config.overridden(overrides)


def read_stored_config(
    path: Path, environment: Mapping[str, str] | None, migrate: Callable[[dict[str, Any]], dict[str, Any]] = dict
) -> Config:
    """Read the config that a run has stored, and pass its sections through `migrate`.

    It may read the variables of `environment`. If that is None, `${NAME}` and `None` in it are plain text.
    """
    document = _read(path, is_config=environment is not None, has_limits=False)
    data = migrate(document.data)
    if environment is None:
        data = variables.escaped(data)
    config = stored_config_from(data, path.absolute().parent, environment or {})
    return replace(config, origins=_origins(Document(data, document.lines), path, layer=0))


def stored_config_from(data: Mapping[str, Any], folder: Path, environment: Mapping[str, str]) -> Config:
    """The config that `data` gives when it is stored in `folder`. Its names are final, so no module is looked for."""
    sections, strays = _sections_and_strays(data)
    sections = user_code.with_absolute_files(variables.expanded(sections, environment), folder, finds_modules=False)
    return Config(sections, strays=strays)


def shipped_configs() -> dict[str, Path]:
    """The YAML file of each config that comes with the package, by the name that `train` and `extends` take."""
    folder = Path(str(resources.files("basic_model.configs")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def config_path(name: StrPath, folder: Path = Path(), unless: Path | None = None) -> Path:
    """The file that `name` means: one in `folder`, or else a shipped config.

    `unless` is the file that extends `name`, which may have the name of the shipped config that it extends.
    """
    path = folder / user_path(name)
    own = next((file for file in (path, Path(f"{path}.yaml")) if file.exists() and not file.is_dir()), None)
    shipped = shipped_configs().get(str(name).removesuffix(".yaml"))
    if shipped and (own is None or own.resolve() == unless):
        return shipped
    if own is None:
        nearby = [str(Path(name).parent / file.name) for file in path.parent.glob("*.y*ml")]
        advice = suggest(name, [*shipped_configs(), *nearby[:20]])
        raise InputError(f"{str(name)!r} is neither a config file nor a shipped config. {advice}")
    return own


def dotted(sections: Mapping[str, Any]) -> dict[str, Any]:
    """Each setting under a key such as `agent.gamma`."""
    return {f"{section}.{name}": value for section, values in sections.items() for name, value in values.items()}


def _read(path: Path, is_config: bool = True, has_limits: bool = True) -> Document:
    try:
        return read_mapping(path, is_config=is_config, has_limits=has_limits)
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}.") from None


def _origins(document: Document, path: Path | None, layer: int) -> dict[str, Origin]:
    origins = {}
    for key in "", *keys_in(document.data):
        place = str(path or "")
        if key in document.lines:
            place += f", line {document.lines[key]}"
        origins[key] = Origin(place, layer)
    return origins


def _extended(document: Document, path: Path | None, chain: list[Path]) -> Config:
    """Merge a file, or a mapping, over what it extends. `chain` has the files that have led here, and this one."""
    folder = path.absolute().parent if path else Path.cwd()
    base = Config()
    name = document.data.pop("extends", None)
    if name is not None:
        try:
            base_path = _base_path(name, folder, chain)
        except InputError as error:
            place = f"{path}, line {document.lines['extends']}" if path else "The config"
            raise InputError(f"{place}: {error}") from None
        base = _extended(_read(base_path), base_path, [*chain, base_path.resolve()])

    # A list whose lines are commented out is null. Over a base's entries that may also mean none, and is refused.
    for key in _COLLECTIONS:
        section, name = key.split(".")
        settings = document.data.get(section)
        if isinstance(settings, dict) and settings.get(name) is None and not base.data[section].get(name):
            settings.pop(name, None)
    origins = _origins(document, path, _next_layer(base))
    return _merged(base, _written_layer(document.data, origins, folder))


def _base_path(name: object, folder: Path, chain: list[Path]) -> Path:
    if not isinstance(name, str):
        raise InputError(f"extends must name one file or shipped config, but is {name!r:.60}.")
    text = variables.expanded(name, os.environ)
    if isinstance(text, variables.Expanded):
        text = text.needed_for("extends")
    path = config_path(text, folder, unless=chain[-1] if chain else None)
    if path.resolve() in chain:
        circle = " -> ".join(file.name for file in [*chain, path])
        raise InputError(f"extends goes in a circle ({circle}). Remove one link.")
    if len(chain) > MAX_EXTENDS:
        raise InputError(f"extends goes through more than {MAX_EXTENDS} files. Merge some.")
    return path


def _override_items(overrides: Overrides) -> Iterator[tuple[str, object]]:
    if isinstance(overrides, Mapping):
        yield from from_python(overrides).items()
        return
    if isinstance(overrides, str):
        overrides = [overrides]
    for override in overrides:
        key, _, text = override.partition("=")
        key = key.strip()
        if not text.strip():
            raise InputError(f"The override {override!r:.80} has no value. Write it with no spaces: agent.gamma=0.99.")
        yield key, parse_yaml(text, f"The override {key}", config_key=key)


def _with_override(config: Config, key: str, value: object, layer: int) -> Config:
    parts = key.split(".")
    if not all(parts) or len(parts) > MAX_DEPTH:
        raise InputError(f"{key!r:.80} isn't the name of a setting. Write one as agent.gamma=0.99.")
    data: Any = value
    for part in reversed(parts):
        data = {part: data}
    # The mappings above the key keep their origins.
    own_keys = [name for name in keys_in(data) if _is_within(name, key) or name not in config.origins]
    origins = dict.fromkeys(own_keys, Origin(f"The override {key}", layer, is_override=True))
    config = _merged(config, _written_layer(data, origins, Path.cwd()))
    # Only null can empty a mapping, as `{}` is merged into the old one.
    if value is None and key in _COLLECTIONS:
        config.data[parts[0]][parts[1]] = _COLLECTIONS[key]()
    return config


def _next_layer(config: Config) -> int:
    return 1 + max((origin.layer for origin in config.origins.values()), default=-1)


def _written_layer(data: Mapping[str, Any], origins: dict[str, Origin], folder: Path) -> Config:
    """One source that the user has written, with short forms spelt out and paths made absolute from `folder`."""
    sections, strays = _sections_and_strays(variables.expanded(dict(data), os.environ))
    env, train = sections["env"], sections["train"]
    for holder in env, train, train.get("eval_env"):
        if isinstance(holder, dict):
            _spell_out_lists(holder)
    if isinstance(eval_env := train.get("eval_env"), dict):
        eval_env |= {name: [] for name in _LISTS & eval_env.keys() if eval_env[name] is None}
    for holder, name in (env, "wrappers"), (train.get("eval_env"), "wrappers"), (train, "callbacks"):
        if isinstance(holder, dict) and isinstance(holder.get(name), list):
            holder[name] = [_spelt_out(entry) for entry in holder[name]]
    for holder, name in (train, "init_from"), (env, "opponents"), (train.get("eval_env"), "opponents"):
        weights = holder.get(name) if isinstance(holder, dict) else None
        is_a_word = name == "opponents" and str(weights).lower() in (RANDOM, PAST, "none", "null")
        if weights and isinstance(weights, str) and not is_a_word:
            holder[name] = variables.with_path_resolved(weights, _absolute_weights(weights, folder))
    return Config(user_code.with_absolute_files(sections, folder, finds_modules=True), origins, strays)


def _spell_out_lists(settings: dict[str, Any]) -> None:
    """One name stands for a list of it, as in `env.players=agent_0`. A game's seats may be named by numbers."""
    for name in _LISTS & settings.keys():
        value = settings[name]
        is_one_name = type(value) is str and value and "," not in value
        if is_one_name or (name == "players" and type(value) is int):
            settings[name] = [value]
    if isinstance(settings.get("players"), list):
        settings["players"] = [str(seat) if type(seat) is int else seat for seat in settings["players"]]


def _sections_and_strays(data: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    sections: dict[str, Any] = {section: {} for section in SECTIONS}
    strays = {}
    for name, value in data.items():
        if name in SECTIONS and isinstance(value, dict | None):
            sections[name] = value or {}
        else:
            strays[name] = value
    return sections, strays


def _spelt_out(entry: object) -> object:
    """A wrapper or a callback as `{name: …}`, and with `module:Class` for anyone's `module.Class` but Gymnasium's."""
    if isinstance(entry, str):
        entry = {"name": entry}
    if not isinstance(entry, dict) or not isinstance(entry.get("name"), str):
        return entry
    module, _, name = entry["name"].rpartition(".")
    if ":" in entry["name"] or module.partition(".")[0] in _GYMNASIUM_PREFIXES:
        return entry
    return entry | {"name": f"{module}:{name}"}


def _absolute_weights(name: str, folder: Path) -> str:
    """The absolute path of a run or of weights. Like code, they are sought beside the config, and then from here."""
    path = folder / user_path(name)
    if not (path.exists() or Path(f"{path}.index").exists()):
        path = Path.cwd() / user_path(name)
    return os.path.normpath(path)


def _merged(base: Config, layer: Config) -> Config:
    return Config(_merged_data(base.data, layer.data), base.origins | layer.origins, base.strays | layer.strays)


def _merged_data(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Mappings are merged key by key, and all else is replaced."""
    merged = old | new
    for name, value in new.items():
        if _is_mapping(value) and _is_mapping(old.get(name)):
            merged[name] = _merged_data(old[name], value)
    return merged


def _is_mapping(value: object) -> bool:
    return isinstance(value, dict) and not is_form(value)


def _is_within(key: str, outer: str) -> bool:
    return key == outer or key.startswith(f"{outer}.")


def _is_same_list_entry(one: user_code.NamedEntry, other: user_code.NamedEntry) -> bool:
    """Whether both are in one list of wrappers or callbacks, and name the same class wherever its code is."""
    setting = user_code.setting_of(one.key)
    if setting == one.key or setting != user_code.setting_of(other.key):
        return False
    return re.split("[:.]", one.name)[-1] == re.split("[:.]", other.name)[-1]
