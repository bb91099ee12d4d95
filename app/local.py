"""Running a study on this machine's cores and GPUs, with no server and no broker."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import pandas as pd

from outerfold.scheduler.results import Folder, Results, check_output_folder
from outerfold.scheduler.scheduler import Scheduler
from outerfold.scheduler.submission import SpecLike, load_submission
from outerfold.scheduler.transports import LocalTransport
from outerfold.shared.errors import InputError
from outerfold.shared.settings import private_folder
from outerfold.shared.store import Store
from outerfold.terminal import follow
from outerfold.workers.devices import local_devices


def run(
    spec: SpecLike,
    data: pd.DataFrame | None = None,
    *,
    out: Folder | None = None,
    slots: int | None = None,
    fresh: bool = False,
    progress: bool = True,
) -> Results:
    """Run a study, reusing whatever the cache holds of it.

    `spec` is a YAML file, a dict or a Spec, and `data` a DataFrame to use in place of its file.
    `out` is an output folder to write, `slots` the number of CPU processes, and `fresh` bypasses the cache.
    """
    submission = load_submission(spec, data)
    if slots is not None and slots < 1:
        raise InputError(f"slots must be 1 or more, and is {slots}.")
    if out is not None:
        check_output_folder(Path(out))
    with _scratch_folder() as scratch:
        store = Store(Path(scratch, "store") if fresh else private_folder("store"))
        with Scheduler(None, store, Path(scratch), LocalTransport(local_devices(slots))) as scheduler:
            experiment = scheduler.submit(submission)
            follow(lambda seconds: scheduler.wait(experiment, seconds), lambda: scheduler.summary(experiment), progress)
            results = Results.load(scheduler.output_folder(experiment))
    results.frames = submission.frames()
    if out is not None:
        results.save(out)
    return results


@contextmanager
def _scratch_folder() -> Iterator[str]:
    """A folder for this run. Those of killed runs hold patients' data, and are removed here."""
    parent = private_folder("scratch")
    for other in parent.iterdir():
        # A new one may not have taken its lock yet.
        with suppress(OSError, filelock.Timeout):
            if other.stat().st_mtime < time.time() - 60:
                with filelock.FileLock(other / "lock", blocking=False):
                    shutil.rmtree(other)
    with tempfile.TemporaryDirectory(dir=parent) as folder, filelock.FileLock(Path(folder, "lock")):
        yield folder
