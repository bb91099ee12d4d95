"""Keeps a remote worker's copies of its inputs from filling the disk."""

import time
from contextlib import suppress

from outerfold.shared.store import Store

MOST_BYTES = 4 * 2**30
TRIM_SECONDS = 60.0


class CacheTrimmer:
    def __init__(self, cache: Store, most_bytes: int = MOST_BYTES) -> None:
        self._cache, self._most_bytes, self._due = cache, most_bytes, 0.0

    def trim_when_due(self) -> None:
        """Remove what was used longest ago. A running task's inputs were used last."""
        if time.monotonic() < self._due:
            return
        self._due, kept = time.monotonic() + TRIM_SECONDS, 0
        # Another worker on this machine may be trimming too.
        with suppress(FileNotFoundError):
            files = [(path.stat(), path) for path in self._cache.root.glob("objects/*/[!.]*")]
            for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
                if (kept := kept + status.st_size) > self._most_bytes:
                    path.unlink()
