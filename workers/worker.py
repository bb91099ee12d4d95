"""A worker: claims tasks, runs them on its slots, and commits the results under a lease.

The same class serves `outerfold run`, where the coordinator is the scheduler itself, and the cluster.
"""

import logging
import os
import queue
import secrets
import socket
import threading
import time
import traceback
from collections.abc import Callable
from typing import TypeVar

from outerfold.shared.errors import OuterfoldError, UnavailableError
from outerfold.shared.messages import HEARTBEAT_SECONDS, Coordinator, Failure, Pool, Task, WorkerInfo
from outerfold.shared.store import Store
from outerfold.workers.fingerprint import fingerprint
from outerfold.workers.slot import Slot, SlotDiedError
from outerfold.workers.tasks import run_task

T = TypeVar("T")
RETRY_SECONDS = 1.0
log = logging.getLogger(__name__)


class Worker:
    def __init__(self, coordinator: Coordinator, store: Store, pool: Pool, devices: list[str]) -> None:
        """One slot for each of `devices`. Inputs that `store` lacks are fetched into it."""
        self.info = WorkerInfo(
            id=f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}",
            pool=pool,
            slots=len(devices),
            device=", ".join(dict.fromkeys(devices)),
            fingerprint=fingerprint(),
        )
        self._coordinator, self._store = coordinator, store
        self._slots = [Slot(device) for device in devices]
        # Last in, first out: a small study keeps reusing the processes that are already warm.
        self._free: queue.LifoQueue[Slot] = queue.LifoQueue()
        for slot in self._slots:
            self._free.put(slot)
        self._held: dict[str, Slot] = {}
        self._holding = threading.Lock()
        self._stopped = threading.Event()
        self._heart = threading.Thread(target=self._keep_beating, daemon=True)

    def start(self) -> None:
        """Join the pool, waiting for a server that is not up yet. Raises if the server refuses this worker."""
        self._insist(self._beat)
        self._heart.start()

    def stop(self) -> None:
        self._stopped.set()
        for slot in self._slots:
            slot.close()
        if self._heart.is_alive():
            self._heart.join()
            try:
                self._coordinator.heartbeat(self.info.model_copy(update={"slots": 0}), [])
            except OuterfoldError:
                log.info("Could not say goodbye; this worker's leases will run out instead.")

    def perform(self, keys: list[str]) -> None:
        """Handle one message. It may be stale or a duplicate: the claim decides."""
        if self._stopped.is_set():
            return
        slot, token = self._free.get(), ""
        try:
            lease = self._insist(lambda: self._coordinator.claim(self.info, keys))
            token = lease.token
            self._held[token] = slot
            for key, task in lease.tasks.items():
                if token in self._held:
                    self._run(slot, token, key, task)
        except OuterfoldError as error:
            if not self._stopped.is_set():
                log.warning("Gave up on tasks %s: %s", ", ".join(key[:12] for key in keys), error)
        finally:
            with self._holding:
                self._held.pop(token, None)
            self._free.put(slot)

    def _run(self, slot: Slot, token: str, key: str, task: Task) -> None:
        try:
            for needed in filter(None, (task.data, task.split, *task.needs)):
                self._fetch(needed)
            outcome, seconds = slot.call(_attempt, task, self._store, slot.device)
        except (SlotDiedError, OSError) as error:
            outcome, seconds = Failure(reason=str(error), retry=True), 0.0
        if self._stopped.is_set() or token not in self._held:
            return
        if isinstance(outcome, Failure):
            log.info("Task %s (%s) failed: %s", key[:12], task.kind, outcome.reason)
            self._insist(lambda: self._coordinator.fail(token, key, outcome))
        elif self._insist(lambda: self._coordinator.commit(token, key, outcome, seconds)):
            log.info("Task %s (%s) done in %.1f s", key[:12], task.kind, seconds)
        else:
            log.info("Task %s (%s) is no longer this worker's; its result was dropped", key[:12], task.kind)

    def _fetch(self, key: str) -> None:
        try:
            os.utime(self._store.path(key))  # marks it as in use, for CacheTrimmer
        except FileNotFoundError:
            self._insist(lambda: self._store.put(key, self._coordinator.fetch(key)))

    def _insist(self, request: Callable[[], T]) -> T:
        said = False
        while True:
            try:
                return request()
            except UnavailableError as error:
                if not said:
                    log.warning("%s Trying again until it works.", error)
                said = True
                if self._stopped.wait(RETRY_SECONDS):
                    raise

    def _keep_beating(self) -> None:
        while not self._stopped.wait(HEARTBEAT_SECONDS):
            try:
                self._beat()
            except OuterfoldError as error:
                log.warning("Heartbeat failed: %s", error)

    def _beat(self) -> None:
        for token in self._coordinator.heartbeat(self.info, list(self._held)):
            # Under the lock, so that the slot cannot move on to another lease before the kill.
            with self._holding:
                if slot := self._held.pop(token, None):
                    slot.interrupt()


def _attempt(task: Task, store: Store, device: str) -> tuple[bytes | Failure, float]:
    """Runs in the slot's process."""
    began = time.perf_counter()
    try:
        return run_task(task, store, device), time.perf_counter() - began
    except OuterfoldError as error:
        return Failure(reason=str(error), retry=False), 0.0
    except Exception as error:
        where = traceback.extract_tb(error.__traceback__)[-1]
        return Failure(
            reason=f"{type(error).__name__}: {error} (in {where.name}, line {where.lineno})", retry=True
        ), 0.0
