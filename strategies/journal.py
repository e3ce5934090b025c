"""What the coordinator keeps on disk so that a stopped run can be resumed.

A strategy is a deterministic function of its settings and the replies. So keeping each reply
under a digest of its request is enough to resume any strategy: it runs again, and meets the
recorded replies until it asks something new. Training, whose replies are many and large, also
saves a checkpoint, which makes the replies before it unnecessary.
"""

import shutil
from dataclasses import dataclass
from pathlib import Path

from fedmethods.protocol.files import save_record, write_whole

CHECKPOINT_FILE = "checkpoint.npz"


@dataclass(frozen=True)
class Journal:
    """A folder of recorded replies and one checkpoint. Without a folder it keeps nothing."""

    folder: Path | None = None

    def reply(self, key: str) -> bytes | None:
        """Return the reply that was recorded under `key`, if any."""
        return self._read(f"replies/{key}")

    def record(self, key: str, reply: object) -> None:
        """Keep a reply, which is encoded only if there is a folder to keep it in."""
        if self.folder is not None:
            save_record(self.folder / "replies" / key, reply)

    def checkpoint(self) -> bytes | None:
        """Return the latest checkpoint, if any."""
        return self._read(CHECKPOINT_FILE)

    def save_checkpoint(self, content: bytes) -> None:
        """Replace the checkpoint, and forget the replies that led to it."""
        if self.folder is not None:
            write_whole(self.folder / CHECKPOINT_FILE, content)
            shutil.rmtree(self.folder / "replies", ignore_errors=True)

    def _read(self, name: str) -> bytes | None:
        if self.folder is None or not (self.folder / name).exists():
            return None
        return (self.folder / name).read_bytes()
