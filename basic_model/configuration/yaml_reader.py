"""Reading YAML as people write it: forgiving about form, strict about meaning, and bounded."""

import json
import re
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any

import yaml

from basic_model.configuration.spellings import is_split_tuple, with_spelling
from basic_model.configuration.variables import REFERENCE
from basic_model.support.errors import InputError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
MAX_VALUES = 50_000  # with every alias counted at its full size
LONG_FILE_MARK = "# Written by basic-model, which reads it back at any size.\n"

_TAG = "tag:yaml.org,2002:"
# PyYAML follows YAML 1.1, where 3e-4 is text, 010 is 8 and 1:30 is 90.
_INTEGER = re.compile(r"[-+]?(?:0x[0-9a-fA-F][0-9a-fA-F_]*|0o[0-7][0-7_]*|0b[01][01_]*|[0-9]+(?:_[0-9]+)*)$")
FLOAT = re.compile(
    r"[-+]?(?:[0-9]+(?:_[0-9]+)*\.?[0-9_]*|\.[0-9][0-9_]*)(?:[eE][-+]?[0-9]+)?$|[-+]?\.(?:inf|Inf|INF)$|\.(?:nan|NaN|NAN)$"
)
NUMBER_WITH_COMMA = re.compile(r"[-+]?[0-9]+(?:,[0-9]+)+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?$")
_COMMA_ADVICE = "write a decimal point (0.99), no thousands separator (100000), or brackets for a list ([64, 64])"
_STUMBLING_BLOCKS = {
    "\t": "a tab; YAML takes only spaces for indenting and separating",
    "`": "a backtick; if this was pasted from a page, remove the ``` lines around it",
    ":": "a stray colon; check the indentation, and that each colon on this line and the last has a space after it",
}
_PASTED_SPACES = re.compile("[\u00a0\u2007\u202f\u200b\ufeff\u3000]")


def _fault(problem: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


class _Loader(yaml.SafeLoader):
    def __init__(self, text: str, max_values: int, keeps_spellings: bool) -> None:
        super().__init__(text)
        self._keeps_spellings = keeps_spellings
        self._depth, self._max_values = 0, max_values
        # PyYAML refuses a tab even at the end of a line, where it can't be seen and means nothing.
        blanks = re.finditer(r"(?<![ \t])[ \t]++(?![^\r\n])", text)
        self._trailing_blanks = {index for found in blanks for index in range(*found.span())}
        # Within `{…}` or `[…]`, the braces of `${NAME}` would end the text.
        references = REFERENCE.finditer(text)
        self._in_references = {index for found in references for index in range(*found.span())}
        self._extents: dict[int, tuple[int, int]] = {}  # node id -> values and levels, aliases expanded

    def peek(self, index: int = 0) -> str:
        """The scanner decides by this, but takes block text as it stands."""
        char = super().peek(index)
        if char in "{}[]," and self.index + index in self._in_references:
            return "_"
        return " " if char == "\t" and self.index + index in self._trailing_blanks else char

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        tag = super().resolve(kind, value, implicit)
        if kind is not yaml.ScalarNode or not implicit[0]:
            return tag
        if _INTEGER.match(value):
            return _TAG + "int"
        if FLOAT.match(value):
            return _TAG + "float"
        return _TAG + "str" if tag.removeprefix(_TAG) in ("int", "float", "timestamp", "value") else tag

    def fetch_flow_collection_start(self, token_class: Any) -> None:
        # The scanner runs ahead of the composer, and its time grows with the square of the nesting.
        self._check_extent(0, self.flow_level + 1, self.get_mark())
        super().fetch_flow_collection_start(token_class)

    def compose_node(self, parent: Any, index: Any) -> Any:
        mark, is_alias = self.peek_event().start_mark, self.check_event(yaml.AliasEvent)
        self._depth += 1
        self._check_extent(len(self._extents), self._depth, mark)
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if is_alias:
            if id(node) not in self._extents:
                raise _fault("an alias stands inside its own anchor; move it out", mark)
            return node
        children = []
        if isinstance(node, yaml.ScalarNode):
            _check_scalar(node)
        elif isinstance(node, yaml.MappingNode):
            _check_keys(node)
            if self._keeps_spellings and node.flow_style:
                _check_colons(node)
            children = [self._extents[id(part)] for pair in node.value for part in pair]
        else:
            children = [self._extents[id(item)] for item in node.value]
        extent = 1 + sum(values for values, _ in children), 1 + max((levels for _, levels in children), default=0)
        self._check_extent(*extent, mark)
        self._extents[id(node)] = extent
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if node.tag.removeprefix(_TAG) not in ("null", "bool", "int", "float", "str", "seq", "map"):
            tag = node.tag.replace(_TAG, "!!")
            raise _fault(f"the tag {tag} isn't allowed; write plain numbers, text, lists and mappings", node.start_mark)
        value = self._value_of(node, deep)
        is_unquoted = isinstance(node, yaml.ScalarNode) and node.style is None
        # A tag such as `!!str` has said what it is.
        if not (self._keeps_spellings and is_unquoted) or "!!" in self._source_of(node).removesuffix(node.value):
            return value
        if is_split_tuple(node.value):
            problem = f"a comma splits the tuple that starts with {node.value}; write it in brackets, as in [3, 4]"
            raise _fault(problem, node.start_mark)
        return with_spelling(node.value, value)

    def _source_of(self, node: yaml.Node) -> str:
        return self.buffer[node.start_mark.index : node.end_mark.index]

    def _value_of(self, node: yaml.Node, deep: bool) -> Any:
        try:
            if node.tag == _TAG + "int":
                digits = node.value.replace("_", "")
                return int(digits, 10 if digits.lstrip("+-").isdigit() else 0)
            return super().construct_object(node, deep)
        except (ValueError, KeyError, IndexError, AttributeError):
            raise _fault(f"{node.value!r:.40} isn't a valid {node.tag.removeprefix(_TAG)}", node.start_mark) from None

    def _check_extent(self, values: int, levels: int, mark: Any) -> None:
        if levels > MAX_DEPTH:
            raise _fault(f"nested more than {MAX_DEPTH} levels deep; flatten it", mark)
        if values > self._max_values:
            raise _fault(
                f"more than {self._max_values:,} values, aliases expanded; keep data in a file of its own", mark
            )


def _check_scalar(node: yaml.ScalarNode) -> None:
    if node.style is not None:
        return
    if NUMBER_WITH_COMMA.match(node.value):
        raise _fault(f"{node.value} has a comma; {_COMMA_ADVICE}, or quote it if it is text", node.start_mark)
    if pasted := _PASTED_SPACES.search(node.value):
        problem = f"{node.value!r:.60} holds an invisible character (U+{ord(pasted[0]):04X}); type a plain space"
        raise _fault(problem, node.start_mark)


def _check_keys(node: yaml.MappingNode) -> None:
    lines: dict[Hashable, int] = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode) or key.tag == _TAG + "merge":
            continue
        if node.flow_style and value.value == "" and value.style is None and FLOAT.match(key.value):
            raise _fault(f"a comma splits the number before {key.value}; {_COMMA_ADVICE}", key.start_mark)
        if (key.tag, key.value) in lines:
            problem = f"the key {key.value!r} is already on line {lines[key.tag, key.value]}; keep one of the two"
            raise _fault(problem, key.start_mark)
        lines[key.tag, key.value] = key.start_mark.line + 1


def _check_colons(node: yaml.MappingNode) -> None:
    for key, value in node.value:
        is_bare_key = isinstance(key, yaml.ScalarNode) and key.style is None and value.value == ""
        if is_bare_key and value.style is None and ":" in key.value:
            name = key.value.partition(":")[0]
            raise _fault(f"the key {name} has no value; put a space after its colon", key.start_mark)


def parse_yaml(
    text: str, source: str, max_values: int = MAX_VALUES, *, keeps_spellings: bool = False
) -> tuple[Any, dict[str, int]]:
    """The data in `text`, and the line of each dotted key. Errors start with `source` and a line.

    With `keeps_spellings`, a scalar such as `off` is an `Ambiguous`.
    """
    try:
        loader = _Loader(text, max_values, keeps_spellings)
        node = loader.get_single_node()
        return (None, {}) if node is None else (loader.construct_document(node), dict(_key_lines(node, "")))
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(f"{source}, line {line}: a control character; is this a YAML file?") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        cause = ", ".join(filter(None, [error.context, error.problem]))
        stumbled_on = text[error.problem_mark.index :][:1] if error.problem_mark else ""
        if isinstance(error, yaml.scanner.ScannerError) and stumbled_on in _STUMBLING_BLOCKS:
            cause = _STUMBLING_BLOCKS[stumbled_on]
        elif error.context_mark and error.context_mark.line != line:
            cause += f" (it starts on line {error.context_mark.line + 1})"
        raise InputError(f"{source}, line {line + 1}: {cause}.") from None


def read_mapping(
    path: Path, is_ours: bool = False, *, keeps_spellings: bool = False
) -> tuple[dict[Any, Any], dict[str, int]]:
    """The mapping in a YAML file, and the line of each dotted key. One that we wrote may have any size."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
        if is_ours := is_ours or content.startswith(LONG_FILE_MARK.strip().encode()):
            content += file.read()
    if len(content) > MAX_BYTES and not is_ours:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 1024} KiB; keep data in a file of its own.")
    try:
        # YAML 1.2 tells its encodings apart as JSON does.
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this isn't UTF-8 or UTF-16 text; save the file as UTF-8.") from None
    data, lines = parse_yaml(text, str(path), max(MAX_VALUES, len(text) * is_ours), keeps_spellings=keeps_spellings)
    if data is None:
        raise InputError(f"{path}, line 1: the file is empty; it should hold `key: value` lines.")
    if not isinstance(data, dict):
        found = "a list" if isinstance(data, list) else "a single value"
        raise InputError(f"{path}, line 1: the top level is {found}; it should be `key: value` lines.")
    return data, lines


def _key_lines(node: yaml.Node, prefix: str) -> Iterator[tuple[str, int]]:
    if isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            yield f"{prefix}{key.value}", key.start_mark.line + 1
            yield from _key_lines(value, f"{prefix}{key.value}.")
