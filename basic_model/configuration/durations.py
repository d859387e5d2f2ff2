"""Lengths of time, as people and schedulers write them."""

import re

_SECONDS_IN = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = re.compile(r"(\d+(?:\.\d*)?|\.\d+) *(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) *")
# Slurm's form, [days-]hours:minutes:seconds. A time with only one colon is refused, as it may mean minutes and
# seconds, or hours and minutes.
_CLOCK = re.compile(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)")


def seconds_in(text: str) -> float | None:
    """The seconds of a text such as `600`, `3h50m`, `90 min` or `3:50:00`. None if it is no such text."""
    text = text.strip().lower()
    if re.fullmatch(r"\d+(\.\d*)?", text):
        return float(text)
    if clock := _CLOCK.fullmatch(text):
        parts = zip(clock.groups(), _SECONDS_IN.values(), strict=True)
        return float(sum(int(part or 0) * unit for part, unit in parts))
    if not text or _PART.sub("", text):
        return None
    return sum(float(number) * _SECONDS_IN[unit[0]] for number, unit in _PART.findall(text))
