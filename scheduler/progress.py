"""How far an experiment has come, and why it waits."""

from collections import Counter
from sqlite3 import Row
from typing import Literal

from pydantic import BaseModel

from outerfold.scheduler.dispatch import routes_for
from outerfold.scheduler.leases import Leases
from outerfold.shared.errors import counted
from outerfold.workers.fingerprint import fingerprint

UNFINISHED = ("waiting", "ready", "running")


class Progress(BaseModel):
    id: str
    name: str
    state: Literal["running", "done", "failed", "cancelled"]
    created: float
    finished: float | None
    total: int
    done: int
    cached: int
    failed: int
    running: int = 0
    eta_seconds: float | None = None
    waiting: list[str] = []
    error: str | None = None


def count_states(tallies: list[Row]) -> Counter[str]:
    counts = Counter[str]()
    for tally in tallies:
        counts[tally["state"]] += tally["count"]
    return counts


def finished_progress(experiment: Row) -> Progress:
    done = experiment["total"] - experiment["failed"] - experiment["unfinished"]
    return Progress.model_validate({**experiment, "done": done})


def running_progress(experiment: Row, tallies: list[Row], leases: Leases, trouble: list[str]) -> Progress:
    states, slots = count_states(tallies), leases.slots()
    served = {route for pool in slots for route in routes_for(pool, slots)}
    left = [tally for tally in tallies if tally["state"] in UNFINISHED]
    waiting = list(trouble)
    for pool in ("cpu", "gpu"):
        if slots and pool not in served and (count := sum(t["count"] for t in left if t["route"] == pool)):
            waiting.append(f'No {pool} worker is connected, and "pool: {pool}" holds {counted(count, "task")} for one.')
    if not slots:
        waiting.append("No worker is connected.")
    is_stuck = bool(waiting)
    refused = (worker.id for worker in leases.workers() if worker.fingerprint != fingerprint())
    waiting += [f"The worker {name} was refused: its methods differ from the server's." for name in refused]
    seconds = sum(leases.pace.seconds(t["family"], t["estimate"]) / (2 if t["state"] == "running" else 1) for t in left)
    remaining = sum(states[state] for state in UNFINISHED)
    return Progress.model_validate(
        {
            **experiment,
            "done": experiment["total"] - remaining - states["failed"],
            "failed": states["failed"],
            # Tasks that travel together are claimed together, but run one at a time.
            "running": min(states["running"], leases.busy_slots().total()),
            "eta_seconds": None if is_stuck else seconds / max(1, min(slots.total(), remaining)),
            "waiting": waiting,
        }
    )
