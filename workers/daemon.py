"""The daemon for a node: a Worker fed by Celery, which reaches the scheduler over HTTP."""

import logging
import signal
import threading
from types import FrameType

from celery.worker import state as celery_state

from outerfold.shared.errors import OuterfoldError
from outerfold.shared.http import Connection
from outerfold.shared.messages import CELERY_TASK, Failure, Lease, Pool, WorkerInfo
from outerfold.shared.settings import lease_seconds
from outerfold.shared.store import Store
from outerfold.workers.broker import celery_app
from outerfold.workers.node import Node

log = logging.getLogger(__name__)


class RemoteCoordinator:
    def __init__(self, connection: Connection) -> None:
        self._request = connection.request

    def heartbeat(self, worker: WorkerInfo, leases: list[str]) -> list[str]:
        body = {"worker": worker.model_dump(), "names": leases}
        return self._request("POST", "worker/heartbeat", json=body, timeout=lease_seconds() / 4).json()["lost"]

    def claim(self, worker: WorkerInfo, keys: list[str]) -> Lease:
        response = self._request("POST", "worker/claim", json={"worker": worker.model_dump(), "names": keys})
        return Lease.model_validate_json(response.content)

    def fetch(self, key: str) -> bytes:
        return self._request("GET", f"worker/artifacts/{key}").content

    def save_checkpoint(self, lease: str, key: str, content: bytes) -> None:
        self._request("PUT", f"worker/leases/{lease}/{key}/checkpoint", content=content)

    def fetch_checkpoint(self, key: str) -> bytes:
        return self._request("GET", f"worker/checkpoints/{key}").content

    def commit(self, lease: str, key: str, output: bytes, seconds: float) -> bool:
        path = f"worker/leases/{lease}/{key}/output"
        return self._request("PUT", path, content=output, params={"seconds": seconds}).json()["accepted"]

    def fail(self, lease: str, key: str, failure: Failure) -> None:
        self._request("PUT", f"worker/leases/{lease}/{key}/failure", json=failure.model_dump())


def serve_pool(server: str, token: str, broker: str, pool: Pool, devices: list[str], cache: Store) -> None:
    """Work until a signal. SIGTERM lets running tasks finish; Ctrl-C or a second signal hands them back."""
    app = celery_app(broker)
    app.set_default()  # the pool's threads look tasks up in the default app
    troubles: list[OuterfoldError] = []

    def stop_now(trouble: OuterfoldError | None = None) -> None:
        troubles.extend(filter(None, [trouble]))
        celery_state.should_stop = 0
        threading.Thread(target=worker.stop).start()

    def on_signal(number: int, _: FrameType | None) -> None:
        if number == signal.SIGINT or celery_state.should_stop is not None:
            stop_now()
        worker.drain()
        celery_state.should_stop = 0

    worker = Node(RemoteCoordinator(Connection(server, token, timeout=120)), cache, pool, devices, stop_now)

    @app.task(name=CELERY_TASK, shared=False)
    def perform(keys: list[str]) -> None:
        worker.perform(keys)

    # Threads, because prefork breaks CUDA and forbids child processes. The work itself is in the slots.
    consumer = app.WorkController(
        hostname=worker.info.id,
        queues=[pool],
        pool_cls="threads",
        concurrency=len(devices),
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    worker.start()
    log.info("Worker %s joined the %s pool with %d slots on %s", worker.info.id, pool, len(devices), worker.info.device)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, on_signal)
    try:
        consumer.start()
    finally:
        worker.stop()
    if troubles or consumer.exitcode:
        raise troubles[0] if troubles else OuterfoldError("Celery stopped with the error above.")
