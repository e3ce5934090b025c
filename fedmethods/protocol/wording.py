"""Counts and lists of names, as messages and reports spell them."""

from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    """Return "1 edge" or "2 edges"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str], most: int = 8) -> str:
    """Quote names for a message, and count those beyond the first few."""
    quoted = [f"'{name}'" for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest
