"""A slot: one long-lived process with one thread and one device, rebuilt after a crash."""

import math
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import suppress
from importlib import import_module
from typing import Any, TypeVar

from joblib.externals.loky import ProcessPoolExecutor, process_executor

from outerfold.shared.errors import OuterfoldError

T = TypeVar("T")
# One thread per slot is both the fastest use of the cores and what makes scores repeat exactly.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)


class Slot:
    def __init__(self, device: str) -> None:
        self.device = device
        self._lock = threading.Lock()
        self._executor: Any = None
        self._closed = False
        self._busy = False

    def call(self, function: Callable[..., T], *arguments: object, time_limit: float | None = None) -> T:
        started = None
        try:
            with self._lock:
                if self._closed:
                    raise OuterfoldError("The slot was shut down.")
                if self._executor is None:
                    self._executor = ProcessPoolExecutor(1, initializer=_begin, initargs=(os.getpid(),), env=ONE_THREAD)
                    # Starting up is not the task's time.
                    started = self._executor.submit(_load, function.__module__)
                future, self._busy = self._executor.submit(function, *arguments), True
            if started:
                started.result()
            return future.result(time_limit)
        except TimeoutError:
            self.restart()
            raise OuterfoldError(
                f"The task passed its time limit of {time_limit:g} s (OUTERFOLD_TIME_LIMIT)."
            ) from None
        except (BrokenExecutor, CancelledError) as error:
            self.restart()
            raise OuterfoldError("The task's process died. It may have run out of memory.") from error
        finally:
            self._busy = False

    def interrupt(self) -> None:
        """End the running call, if there is one. An idle process stays warm."""
        if self._busy:
            self.restart()

    def restart(self) -> None:
        """End the process. The next call starts a new one."""
        with self._lock:
            executor, self._executor = self._executor, None
        if executor:
            for process in list((executor._processes or {}).values()):
                with suppress(ProcessLookupError):
                    os.kill(process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
            executor.shutdown()

    def close(self) -> None:
        self._closed = True
        self.restart()


def _begin(parent: int) -> None:
    # Ctrl-C and a batch system's SIGTERM reach the whole process group, and the parent decides what happens.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # loky takes 300 MB of growth for a leak and replaces the process, but PyTorch alone is that much.
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _load(module: str) -> None:
    import_module(module)


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
