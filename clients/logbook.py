"""An append-only file of JSON lines in which each line holds the digest of the one before.

The chain shows any later edit or removal, short of cutting off the end or rewriting all that
follows. A copy of the last digest, kept elsewhere, shows those too.
"""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

from fedmethods.errors import FedappsError
from fedmethods.protocol.codec import digest_of

FORMAT = 1
_BLOCK_BYTES = 1 << 16


@dataclass(frozen=True)
class Logbook:
    """The file behind the audit log and the ledger. Writers hold the store's lock."""

    path: Path
    durable: bool = True

    def append(self, entry: Mapping[str, Any]) -> None:
        """Add a line. When this returns, a durable logbook has it on the disk."""
        with self.path.open("a+b") as file:
            last = _last_whole_line(file)
            line = {
                "format": FORMAT,
                "time": datetime.now(UTC).isoformat(timespec="seconds"),
                **entry,
                "previous": _digest(last),
            }
            file.write(json.dumps(line, ensure_ascii=False).encode() + b"\n")
            file.flush()
            if self.durable:
                os.fsync(file.fileno())

    def entries(self) -> list[dict[str, Any]]:
        """Return all lines, after checking the chain."""
        entries, previous = [], b""
        for number, line in enumerate(self._lines(), start=1):
            try:
                entry = json.loads(line)
                intact = entry["previous"] == _digest(previous)
            except (KeyError, TypeError, ValueError):
                intact = False
            if not intact:
                raise FedappsError(
                    f"{self.path.name} was altered or damaged at or just before line {number}. "
                    "Restore it from a backup."
                )
            if entry["format"] > FORMAT:
                raise FedappsError(f"{self.path.name} is from a newer fedapps. Upgrade fedapps.")
            entries.append(entry)
            previous = line
        return entries

    def seal(self) -> str:
        """Return the digest of the last line, which vouches for every line up to it."""
        return _digest(next(reversed(self._lines()), b""))

    def _lines(self) -> list[bytes]:
        # What follows the last line break is a write that a crash cut short.
        return self.path.read_bytes().split(b"\n")[:-1] if self.path.exists() else []


def _digest(line: bytes) -> str:
    return digest_of(line) if line else ""


def _last_whole_line(file: BinaryIO) -> bytes:
    """Return the last line, after cutting off a torn one: its reply cannot have left."""
    start = end = file.seek(0, os.SEEK_END)
    tail = b""
    while start > 0 and tail.count(b"\n") < 2:
        start = max(0, start - _BLOCK_BYTES)
        file.seek(start)
        tail = file.read(end - start)
    *lines, torn = tail.split(b"\n")
    if torn:
        file.truncate(end - len(torn))
    return lines[-1] if lines else b""
