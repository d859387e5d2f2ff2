"""Configs: a YAML file, those that it extends and the overrides, merged and checked. Imports no TensorFlow."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

from basic_model.agents import AGENTS
from basic_model.configuration.sections import EnvSettings, TrainSettings
from basic_model.configuration.settings import SettingError, parse_settings
from basic_model.configuration.user_code import anchor_references
from basic_model.configuration.yaml_reader import MAX_DEPTH, parse_yaml, read_mapping
from basic_model.configuration.yaml_writer import plain_data
from basic_model.support.errors import InputError, suggest
from basic_model.support.files import StrPath

ConfigSource = StrPath | Mapping[str, Any]
Overrides = Iterable[str] | Mapping[str, Any]

MAX_EXTENDS = 16
_OVERRIDE = "The override"
_SECTIONS = ("env", "agent", "train")


@dataclass
class Config:
    """Merged sections. `agent` is checked against its class only when that is imported."""

    data: dict[str, Any] = field(default_factory=lambda: {section: {} for section in _SECTIONS})
    origins: dict[str, str] = field(default_factory=dict)  # dotted key -> where it was written

    @property
    def env(self) -> EnvSettings:
        return self.parse(EnvSettings, "env")

    @property
    def train(self) -> TrainSettings:
        return self.parse(TrainSettings, "train")

    @property
    def algorithm(self) -> str:
        with self.locating_errors():
            name = self.data["agent"].get("algorithm")
            if isinstance(name, str) and (":" in name or name.lower() in AGENTS):
                return name if ":" in name else name.lower()
            problem = "agent.algorithm is missing" if name is None else f"Unknown agent.algorithm {name!r:.80}"
            raise SettingError("agent.algorithm", f"{problem}. {suggest(name, AGENTS)} For your own: file.py:Class.")

    def parse(self, cls: Any, section: str) -> Any:
        values = {key: value for key, value in self.data[section].items() if (section, key) != ("agent", "algorithm")}
        with self.locating_errors():
            return parse_settings(cls, values, f"{section}.")

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Start the message of a bad setting with the file and line, or the override, that gave it."""
        try:
            yield
        except SettingError as error:
            parts = error.key.split(".")
            keys = (".".join(parts[:length]) for length in range(len(parts), -1, -1))
            origin = next((self.origins[key] for key in keys if key in self.origins), None)
            raise InputError(f"{origin}: {error}" if origin else str(error)) from None

    def merged(self, data: Mapping[str, Any], origins: Mapping[str, str], folder: Path) -> "Config":
        """This config under `data`, whose references to code are relative to `folder`."""
        result = Config(dict(self.data), {**self.origins, **origins})
        with result.locating_errors():
            for name, values in data.items():
                if name not in _SECTIONS:
                    raise SettingError(str(name), _unknown_section(name))
                if not isinstance(values, dict | None):
                    raise SettingError(name, f"{name} must hold indented `key: value` lines, but is {values!r:.60}.")
            sections = anchor_references(_with_long_wrappers({key: data.get(key) or {} for key in _SECTIONS}), folder)
        result.data = _merge(self.data, sections)
        return result

    def overridden(self, overrides: Overrides) -> "Config":
        config = self
        for key, value in _override_items(overrides):
            parts = key.split(".")
            if not all(parts) or len(parts) > MAX_DEPTH:
                raise InputError(f"{key!r:.80} isn't the name of a setting. Write one as agent.gamma=0.99.")
            for part in reversed(parts):
                value = {part: value}
            keys = [".".join(parts[:length]) for length in range(1, len(parts) + 1)]
            replaced = [old for old in config.origins if old.startswith(f"{key}.")]
            fresh = [new for new in keys if new not in config.origins]
            config = config.merged(value, dict.fromkeys([key, *replaced, *fresh], f"{_OVERRIDE} {key}"), Path.cwd())
        return config

    def is_overridden(self, key: str) -> bool:
        return self.origins.get(key, "").startswith(f"{_OVERRIDE} ")

    def checked(self) -> "Config":
        _ = self.env, self.train, self.algorithm
        return self


def dotted(sections: Mapping[str, Any]) -> dict[str, Any]:
    """Each setting under a key such as `agent.gamma`."""
    return {f"{section}.{name}": value for section, values in sections.items() for name, value in values.items()}


def shipped_configs() -> dict[str, Path]:
    """The file of each shipped config, by name."""
    return {path.stem: path for path in sorted(Path(str(resources.files("basic_model.configs"))).glob("*.yaml"))}


def config_path(name: StrPath) -> Path:
    """The file that `name` means: a path, or the name of a shipped config."""
    return _find(name, Path())


def load_config(config: ConfigSource, overrides: Overrides = ()) -> dict[str, Any]:
    """The sections of a config, with what it extends and with the overrides, such as `['agent.gamma=0.9']`."""
    return read_config(config, overrides).data


def read_config(source: ConfigSource, overrides: Overrides = ()) -> Config:
    if isinstance(source, Mapping):
        config = _extended(plain_data(source), {}, Path.cwd(), [])
    else:
        config = read_file(config_path(source))
    return config.overridden(overrides).checked()


def read_file(path: Path, extenders: Iterable[Path] = ()) -> Config:
    try:
        data, lines = read_mapping(path)
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}.") from None
    origins = {"": str(path), **{key: f"{path}, line {line}" for key, line in lines.items()}}
    return _extended(data, origins, path.absolute().parent, [*extenders, path.resolve()])


def _extended(data: dict[str, Any], origins: Mapping[str, str], folder: Path, chain: list[Path]) -> Config:
    base = Config()
    if (name := data.pop("extends", None)) is not None:
        try:
            if not isinstance(name, str):
                raise InputError(f"extends must name one file or shipped config, but is {name!r:.60}.")
            path = _find(name, folder, unless=chain[-1:])
            if path.resolve() in chain:
                circle = " -> ".join(item.name for item in [*chain, path])
                raise InputError(f"extends goes in a circle ({circle}). Remove one link.")
            if len(chain) > MAX_EXTENDS:
                raise InputError(f"extends goes through more than {MAX_EXTENDS} files. Merge some.")
        except InputError as error:
            raise InputError(f"{origins.get('extends', 'The config')}: {error}") from None
        base = read_file(path, chain)
    return base.merged(data, origins, folder)


def _find(name: StrPath, folder: Path, unless: Iterable[Path] = ()) -> Path:
    """A file wins over a shipped config of its name, unless it is the very file that extends that name."""
    path = folder / Path(name).expanduser()
    local = next((item for item in (path, Path(f"{path}.yaml")) if item.exists() and not item.is_dir()), None)
    shipped = shipped_configs().get(str(name).removesuffix(".yaml"))
    if shipped and (local is None or local.resolve() in unless):
        return shipped
    if local is None:
        neighbours = [str(Path(name).with_name(item.name)) for item in path.parent.glob("*.y*ml") if Path(name).name]
        advice = suggest(name, [*shipped_configs(), *neighbours[:20]])
        raise InputError(f"{str(name)!r} is neither a config file nor a shipped config. {advice}")
    return local


def _override_items(overrides: Overrides) -> Iterator[tuple[str, Any]]:
    if isinstance(overrides, Mapping):
        yield from plain_data(overrides).items()
        return
    for override in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, text = override.partition("=")
        if not equals or not text.strip():
            raise InputError(f"The override {override!r:.80} has no value. Write it with no spaces: agent.gamma=0.99.")
        yield key.strip(), parse_yaml(text, f"{_OVERRIDE} {key.strip()}")[0]


def _unknown_section(name: object) -> str:
    homes = {"env": EnvSettings, "train": TrainSettings}
    home = next((section for section, cls in homes.items() if name in cls.__annotations__), None)
    advice = f"Did you mean '{home}.{name}'?" if home else suggest(name, [*_SECTIONS, "extends"])
    return f"Unknown section {name!r}. {advice}" + ("" if advice.endswith("?") else f" Or did you mean 'agent.{name}'?")


def _with_long_wrappers(sections: dict[str, Any]) -> dict[str, Any]:
    wrappers = sections["env"].get("wrappers")
    if not isinstance(wrappers, list):
        return sections
    spelt_out = [{"name": item} if isinstance(item, str) else item for item in wrappers]
    return _merge(sections, {"env": {"wrappers": spelt_out}})


def _merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if both_nested else value
    return merged
