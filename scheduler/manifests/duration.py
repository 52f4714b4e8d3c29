"""Go's durations, such as `1h30m`, and days, such as `3d`."""

import re

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86400.0}
_PART = r"(\d{1,19}(?:\.\d{0,19})?|\.\d{1,19})(ns|us|µs|ms|s|m|h|d)"


def parse_duration(text: str) -> float:
    """Seconds. Raises ValueError, also for a negative duration."""
    text = text.strip()
    if text != "0" and not re.fullmatch(f"(?:{_PART}){{1,8}}", text, re.ASCII):
        raise ValueError(f"{text[:64]!r} is not a duration; write it like 90s, 10m or 1h30m")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))


def format_duration(seconds: float) -> str:
    """Whole seconds, as Go prints them."""
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes}m{rest}s" if hours else f"{minutes}m{rest}s" if minutes else f"{rest}s"


def short_duration(seconds: float) -> str:
    """Whole seconds, as a user would write them: `1h30m`, or `3d`."""
    left, text = round(seconds), ""
    for unit in "dhms":
        count, left = divmod(left, int(_UNITS[unit]))
        text += f"{count}{unit}" * bool(count)
    return text or "0s"
