"""Times as people write them, and as the numbers that the mathematics uses."""

import math
from datetime import UTC, datetime, timedelta
from typing import TypeAlias

from fedmethods.errors import InputError
from fedmethods.protocol.variables import TimeKind

Time: TypeAlias = int | float | str
KIND_NAMES = {
    "number": "plain numbers",
    "utc": "stamps with a zone",
    "local": "stamps without a zone",
}

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = (("d", 86400.0), ("h", 3600.0), ("min", 60.0), ("s", 1.0))


def parse_time(value: Time, kind: TimeKind, setting: str) -> float:
    """Return a time from the settings as a number on the sites' axis.

    Examples
    --------
    >>> parse_time("1970-01-01T02:00+01:00", "utc", "diagnose.from")
    3600.0
    """
    try:
        if kind == "number":
            if math.isfinite(number := float(value)):
                return number
        elif isinstance(value, str):
            stamp = datetime.fromisoformat(value.strip())
            return (stamp.replace(tzinfo=stamp.tzinfo or UTC) - _EPOCH).total_seconds()
    except ValueError:
        pass
    held, wanted = ("numbers", "a number")
    if kind != "number":
        held, wanted = "time stamps", "a stamp such as 2024-03-01T06:00 or 2024-03-01T06:00+01:00"
    raise InputError(f"`{setting}` has {value!r}, but the sites' times are {held}. Give {wanted}.")


def spell_time(time: float, kind: TimeKind) -> Time:
    """Return a time as the sites would write it: a number, or an ISO 8601 stamp.

    Examples
    --------
    >>> spell_time(3600.0, "utc"), spell_time(7.0, "number")
    ('1970-01-01T01:00:00Z', 7)
    """
    if kind == "number":
        rounded = float(f"{time:.15g}")
        return int(rounded) if rounded.is_integer() else rounded
    stamp = (_EPOCH + timedelta(seconds=time)).replace(tzinfo=None).isoformat()
    return f"{stamp}Z" if kind == "utc" else stamp


def spell_duration(length: float, kind: TimeKind) -> str:
    """Return a length of time in the largest unit that suits it.

    Examples
    --------
    >>> spell_duration(900, "utc"), spell_duration(96, "number")
    ('15 min', '96')
    """
    if kind == "number":
        return f"{length:.6g}"
    unit, seconds = next((pair for pair in _UNITS if abs(length) >= pair[1]), _UNITS[-1])
    return f"{length / seconds:.4g} {unit}"
