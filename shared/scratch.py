"""Folders that last as long as their process."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from outerfold.shared.settings import private_folder


@contextmanager
def scratch_folder() -> Iterator[Path]:
    remove_abandoned()
    parent = private_folder("scratch")
    with (
        tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder,
        filelock.FileLock(Path(folder, "lock")),
    ):
        yield Path(folder)


def remove_abandoned() -> None:
    """Those of killed processes may hold patients' data."""
    for folder in private_folder("scratch").iterdir():
        with suppress(OSError, filelock.Timeout):
            # A new one may not have taken its lock yet.
            if folder.stat().st_mtime < time.time() - 60:
                with filelock.FileLock(folder / "lock", blocking=False):
                    shutil.rmtree(folder)
