"""`outerfold plan`: what a study would do, without doing it."""

from collections import Counter
from typing import Any

from outerfold.scheduler import wording
from outerfold.scheduler.plan import make_plan
from outerfold.scheduler.study import open_study
from outerfold.scheduler.submission import SpecLike, load_submission
from outerfold.shared.errors import counted, listed
from outerfold.shared.settings import home
from outerfold.shared.store import Store
from outerfold.workers.devices import local_devices

POOL_OF_ROUTE = {"cpu": "cpu", "cpu_first": "cpu", "gpu": "gpu", "gpu_first": "gpu", "any": "either"}
# Starting a slot and writing the report.
FIXED_SECONDS = 4


def forecast(spec: SpecLike, slots: int | None) -> dict[str, Any]:
    study = open_study(load_submission(spec))
    plan = make_plan(study)
    missing = plan.to_compute(Store(home() / "store"))
    slots = sum(map(len, local_devices(slots).values()))
    estimates = [task.estimate for task in missing.values()]
    return {
        "name": study.spec.name,
        "cohort": study.cohorts[0].describe(),
        "validation": {
            "outer": study.spec.outer.name,
            "splits": len(study.splits),
            "inner": study.spec.validation.inner,
        },
        "arms": [arm.name for arm in study.arms],
        "tasks": len(plan.tasks),
        "by_pool": Counter(POOL_OF_ROUTE[task.route] for task in plan.tasks.values()),
        "by_kind": Counter(task.family for task in plan.tasks.values()),
        "cached": len(plan.tasks) - len(missing),
        "slots": slots,
        "seconds": FIXED_SECONDS + max([sum(estimates) / slots, *estimates]),
        "warnings": study.notes,
    }


def forecast_lines(found: dict[str, Any]) -> list[str]:
    return [
        f"{found['name']}: {wording.cohort_line(found['cohort'])}; {wording.design_line(found['validation'])}",
        f"{counted(len(found['arms']), 'arm')}: {listed(found['arms'], 30)}",
        f"{counted(found['tasks'], 'task')}, of which {found['cached']:,} cached",
        "  by pool: " + listed((f"{count:,} {pool}" for pool, count in found["by_pool"].items()), 30),
        "  by kind: " + listed((f"{count:,} {kind}" for kind, count in found["by_kind"].items()), 30),
        f"Estimated time: {wording.duration(found['seconds'])} on {counted(found['slots'], 'slot')}",
        *(f"Note: {warning}" for warning in found["warnings"]),
    ]
