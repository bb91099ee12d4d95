"""The scheduler's side of the workers' protocol: heartbeats, claims and commits.

Time is the server's monotonic clock, kept in memory: a restart renews every lease.
"""

import secrets
import statistics
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass

from outerfold.scheduler import task_table
from outerfold.scheduler.database import Database
from outerfold.shared.artifact import Artifact
from outerfold.shared.errors import InputError, UnavailableError
from outerfold.shared.messages import LEASE_SECONDS, TASK, Failure, Lease, Pool, WorkerInfo
from outerfold.shared.store import Store
from outerfold.workers.fingerprint import fingerprint


@dataclass
class _Held:
    worker: str
    renewed: float
    experiment: str | None = None


class Pace:
    """How long tasks really take, as a multiple of their estimates."""

    def __init__(self) -> None:
        self._ratios: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=25))

    def record(self, family: str, estimate: float, seconds: float) -> None:
        self._ratios[family].append(seconds / estimate)

    def is_known(self, family: str) -> bool:
        return len(self._ratios[family]) >= 3

    def seconds(self, family: str, estimate: float) -> float:
        # A median that starts from the estimate: a slot's first task also pays for imports and compiling.
        return estimate * statistics.median_low([1.0, *self._ratios[family]])


class Leases:
    """Implements Coordinator. Its memory is guarded by the database's lock."""

    def __init__(self, database: Database, store: Store, on_change: Callable[[str | None], None]) -> None:
        """`on_change` is called after anything that may free work, with the task's key if one is done."""
        self._database, self._store, self._on_change = database, store, on_change
        self.clock = time.monotonic
        self.on_claim: Callable[[list[str]], None] = lambda keys: None
        self.pace = Pace()
        self._seen: dict[str, tuple[WorkerInfo, float]] = {}
        self.disk_trouble: str | None = None
        with database.transaction() as db:
            self._held = {lease: _Held(worker, self.clock()) for lease, worker in task_table.open_leases(db).items()}

    def heartbeat(self, worker: WorkerInfo, leases: list[str]) -> list[str]:
        self._admit(worker)
        lost = []
        with self._database.transaction() as db:
            for lease in leases:
                if lease in self._held and task_table.is_wanted(db, lease):
                    self._held[lease].renewed = self.clock()
                else:
                    lost.append(lease)
            leaving = [lease for lease, held in self._held.items() if held.worker == worker.id and not worker.slots]
            self._release([*lost, *(lease for lease in leaving if lease not in leases)])
        self._on_change(None)
        return lost

    def claim(self, worker: WorkerInfo, keys: list[str]) -> Lease:
        if worker.fingerprint != fingerprint():
            self.on_claim(keys)  # its message is spent, and another worker must get one
        self._admit(worker)
        token = secrets.token_hex(12)
        with self._database.transaction() as db:
            messages = task_table.claim(db, keys, token, worker.id)
            self.on_claim(keys)
            if messages:
                self._held[token] = _Held(
                    worker.id, self.clock(), task_table.wanted_as(db, next(iter(messages)))["experiment"]
                )
        self._on_change(None)
        return Lease(token=token, tasks={key: TASK.validate_json(message) for key, message in messages.items()})

    def fetch(self, key: str) -> bytes:
        try:
            return self._store.read(key)
        except FileNotFoundError:
            raise InputError(f"The store has no artifact {key}.") from None

    def commit(self, lease: str, key: str, output: bytes, seconds: float) -> bool:
        with self._database.transaction() as db:
            if (state := task_table.state_under(db, lease, key)) != "running":
                return state == "done"
        Artifact.unpack(output)
        try:
            self._store.put(key, output)
        except UnavailableError as error:
            self.disk_trouble = str(error)
            raise
        self.disk_trouble = None
        with self._database.transaction() as db:
            if (state := task_table.state_under(db, lease, key)) != "running":
                return state == "done"
            task_table.finish(db, key, seconds)
            if wanted := task_table.wanted_as(db, key):
                self.pace.record(wanted["family"], wanted["estimate"], seconds)
            self._forget_if_spent(lease)
            self._on_change(key)
        return True

    def fail(self, lease: str, key: str, failure: Failure) -> None:
        with self._database.transaction() as db:
            if task_table.state_under(db, lease, key) == "running":
                task_table.fail(db, key, failure)
                self._forget_if_spent(lease)
        self._on_change(None)

    def expire(self) -> None:
        with self._database.transaction():
            oldest = self.clock() - LEASE_SECONDS
            self._release([lease for lease, held in self._held.items() if held.renewed < oldest])
            self._seen = {name: seen for name, seen in self._seen.items() if seen[1] >= oldest}

    def workers(self) -> list[WorkerInfo]:
        """Those heard from lately, the refused ones among them."""
        with self._database.transaction():
            return [worker for worker, _ in self._seen.values() if worker.slots]

    def slots(self) -> Counter[Pool]:
        return Counter(w.pool for w in self.workers() if w.fingerprint == fingerprint() for _ in range(w.slots))

    def free_slots(self) -> Counter[Pool]:
        with self._database.transaction():
            busy, free = Counter(held.worker for held in self._held.values()), Counter[Pool]()
            for worker in self.workers():
                if worker.fingerprint == fingerprint():
                    free[worker.pool] += max(0, worker.slots - busy[worker.id])
            return free

    def slots_by_experiment(self) -> Counter[str | None]:
        with self._database.transaction():
            return Counter(held.experiment for held in self._held.values())

    def _admit(self, worker: WorkerInfo) -> None:
        with self._database.transaction():
            self._seen[worker.id] = worker, self.clock()
        if worker.fingerprint != fingerprint():
            raise InputError(
                f"The server refused this worker: its methods ({worker.fingerprint}) differ from the server's "
                f"({fingerprint()}). Install the same Outerfold and the same plug-ins on both."
            )

    def _release(self, leases: list[str]) -> None:
        with self._database.transaction() as db:
            for lease in leases:
                task_table.release(db, lease)
                self._held.pop(lease, None)

    def _forget_if_spent(self, lease: str) -> None:
        with self._database.transaction() as db:
            if not task_table.is_open(db, lease):
                self._held.pop(lease, None)
