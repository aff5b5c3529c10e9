"""Durations as people write them: "90s", "1h30m"."""

import re

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_PART = r"(\d{1,12}(?:\.\d{1,9})?) *(ms|[smhdw]) *"


def parse_duration(value: str | float) -> float:
    """Seconds in ``value``. A number is already in seconds."""
    if isinstance(value, str):
        text = value.strip().lower()
        if re.fullmatch(f"(?:{_PART})+", text):
            return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text))
    elif 0 <= value < 1e12:
        return float(value)
    raise ValueError(
        f"{value!r} is not a duration: write a number and a unit (ms, s, m, h, d, w), as in '90s' or '1h30m'"
    )


def format_duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f}s"
    return "{}m{:02}s".format(*divmod(round(seconds), 60))
