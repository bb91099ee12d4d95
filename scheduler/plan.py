"""The task graph of a study.

A task is named by a hash of its message and of the code, and its message names its inputs the same
way. Equal work therefore has one name, within a study and across studies, and is done once.
"""

from dataclasses import dataclass, field
from typing import Literal

from outerfold.methods.pipeline import learns_from_auxiliary, unlearned_part
from outerfold.methods.registry import step_class
from outerfold.scheduler.arms import Arm
from outerfold.scheduler.rehearsal import Cost
from outerfold.scheduler.study import Study
from outerfold.shared.artifact import digest
from outerfold.shared.errors import InputError
from outerfold.shared.messages import ChoiceTask, FitTask, Pipeline, RefitTask, StepCall, Task
from outerfold.shared.split import derive_seed
from outerfold.shared.store import Store
from outerfold.workers.fingerprint import fingerprint

# Who may run a task. A "first" pool is preferred, and the other stands in while it has no worker.
Route = Literal["cpu", "gpu", "cpu_first", "gpu_first", "any"]
AUTO_ROUTES: dict[str, Route] = {"cpu": "cpu_first", "gpu": "gpu_first", "either": "any"}
MOST_TASKS, MOST_PREVIEWS = 1_000_000, 8
OVERHEAD_SECONDS = 0.004


@dataclass(frozen=True, slots=True)
class PlannedTask:
    message: str
    needs: list[str]
    route: Route
    # Tasks of one family take about the same multiple of their estimates.
    family: str
    estimate: float


@dataclass
class Plan:
    study: Study
    # The cohorts and splits, packed, by content hash.
    inputs: dict[str, bytes] = field(default_factory=dict)
    # In the order of dispatch: split by split, each task after those that it needs.
    tasks: dict[str, PlannedTask] = field(default_factory=dict)
    # For each arm, the task that scores each split.
    outcomes: dict[str, list[str]] = field(default_factory=dict)
    previews: dict[str, str] = field(default_factory=dict)
    data_keys: list[str] = field(default_factory=list)

    def to_compute(self, store: Store) -> dict[str, PlannedTask]:
        """The tasks whose output is both wanted and not stored."""
        wanted = {key for keys in self.outcomes.values() for key in keys} | set(self.previews.values())
        missing = {}
        for key, task in reversed(self.tasks.items()):
            if key in wanted and key not in store:
                missing[key] = task
                wanted.update(task.needs)
        return dict(reversed(missing.items()))


def make_plan(study: Study) -> Plan:
    fits = sum(len(arm.candidates) * study.spec.validation.inner if arm.is_network else 1 for arm in study.arms)
    _check_size(fits * len(study.splits))
    plan = Plan(study, outcomes={arm.name: [] for arm in study.arms})
    plan.data_keys = [_add_input(plan, cohort.measurements.pack()) for cohort in study.cohorts]
    for index, split in enumerate(study.splits):
        key, seed = _add_input(plan, split.pack()), derive_seed(study.spec.seed, "split", index)
        before = len(plan.tasks)
        for arm in study.arms:
            planner = _SplitPlanner(plan, arm, plan.data_keys[arm.cohort], key, seed)
            plan.outcomes[arm.name].append(planner.networks() if arm.is_network else planner.refit())
            if index == 0:
                planner.preview()
        if index == 1:  # every later split adds as many as this one did
            _check_size(len(plan.tasks) + (len(plan.tasks) - before) * (len(study.splits) - 2))
    return plan


def _check_size(tasks: int) -> None:
    if tasks > MOST_TASKS:
        raise InputError(
            f"This study needs {tasks:,} tasks or more, and the limit is {MOST_TASKS:,}. "
            "Use fewer splits, arms or tuned values."
        )


def _add_input(plan: Plan, content: bytes) -> str:
    plan.inputs[key := digest(content)] = content
    return key


@dataclass(frozen=True)
class _SplitPlanner:
    """Adds one arm's tasks for one split."""

    plan: Plan
    arm: Arm
    data: str
    split: str
    seed: int

    @property
    def candidates(self) -> list[tuple[Pipeline, Cost]]:
        return list(zip(self.arm.candidates.values(), self.plan.study.costs[self.arm.name], strict=True))

    @property
    def folds(self) -> range:
        return range(self.plan.study.spec.validation.inner)

    def networks(self) -> str:
        trained = []
        for pipeline, cost in self.candidates:
            generators = [self._generator(pipeline, cost, fold) for fold in self.folds]
            fits = (self._fit("network", pipeline, fold, generators[fold]) for fold in self.folds)
            trained.append(tuple(self._add(fit, pipeline.model, _own_seconds(pipeline, cost)) for fit in fits))
        metric = self.plan.study.spec.validation.metric
        return self._add(ChoiceTask(data=self.data, split=self.split, metric=metric, networks=tuple(trained)), None, 0)

    def refit(self) -> str:
        candidates = self.candidates
        folds = [*self.folds, None] if len(candidates) > 1 else [None]
        task = RefitTask(
            data=self.data,
            split=self.split,
            seed=self.seed,
            metric=self.plan.study.spec.validation.metric,
            candidates=tuple(self.arm.candidates.values()),
            generators=tuple(tuple(self._generator(*candidate, fold) for fold in folds) for candidate in candidates),
        )
        seconds = [_own_seconds(*candidate) for candidate in candidates]
        return self._add(task, candidates[0][0].model, sum(seconds) * (len(folds) - 1) + max(seconds))

    def preview(self) -> None:
        """One look at each augmenter's rows, from a generator that the study trains anyway."""
        pipeline, cost = self.candidates[0]
        if pipeline.augment and len(self.plan.previews) < MOST_PREVIEWS:
            source = " (auxiliary)" if learns_from_auxiliary(pipeline) else ""
            if (name := pipeline.augment.name + source) not in self.plan.previews:
                fold = 0 if self.arm.is_network else None
                shown = pipeline.but(model=None, augment=pipeline.augment.without("n"))
                task = self._fit("preview", shown, fold, self._generator(pipeline, cost, fold))
                self.plan.previews[name] = self._add(task, None, cost.prepare)

    def _generator(self, pipeline: Pipeline, cost: Cost, fold: int | None) -> str | None:
        if not (pipeline.augment and (step := step_class(pipeline.augment)).trains_apart):
            return None
        # Neither the amount sampled nor the classifier is any part of a generator.
        augment = pipeline.augment.without(*step.sampling_parameters)
        if learns_from_auxiliary(pipeline):
            seed, source = derive_seed(self.plan.study.spec.seed, "auxiliary"), unlearned_part(pipeline)
            task = FitTask(
                kind="generator", data=self.data, split=None, fold=None, seed=seed, pipeline=source.but(augment=augment)
            )
        else:
            task = self._fit("generator", pipeline.but(model=None, augment=augment), fold, None)
        return self._add(task, augment, cost.prepare + cost.augment)

    def _fit(
        self,
        kind: Literal["generator", "network", "preview"],
        pipeline: Pipeline,
        fold: int | None,
        generator: str | None,
    ) -> FitTask:
        return FitTask(
            kind=kind,
            data=self.data,
            split=self.split,
            fold=fold,
            seed=self.seed,
            pipeline=pipeline,
            generator=generator,
        )

    def _add(self, task: Task, step: StepCall | None, seconds: float) -> str:
        message = task.model_dump_json()
        key = digest(f"{fingerprint()}{message}".encode())
        forced = step is not None and self.arm.pool != "auto"
        # A task that several arms share follows the first of them that forces a pool.
        if key not in self.plan.tasks or (forced and self.plan.tasks[key].route not in ("cpu", "gpu")):
            route: Route = self.arm.pool if forced else AUTO_ROUTES[step_class(step).suits if step else "cpu"]  # type: ignore[assignment]
            family = f"{task.kind} {step.name}" if step else task.kind
            self.plan.tasks[key] = PlannedTask(message, task.needs, route, family, seconds + OVERHEAD_SECONDS)
        return key


def _own_seconds(pipeline: Pipeline, cost: Cost) -> float:
    inline = pipeline.augment and not step_class(pipeline.augment).trains_apart
    return cost.prepare + cost.model + (cost.augment if inline else 0)
