"""The task bodies. Each is a pure function of its message and the artifacts that the message names."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np

from outerfold.methods import pipeline as steps
from outerfold.methods.registry import step_class
from outerfold.methods.score_space import principal_components
from outerfold.shared.artifact import Artifact
from outerfold.shared.cohort import Measurements, Role
from outerfold.shared.errors import DivergedError
from outerfold.shared.messages import ChoiceTask, FitTask, Pipeline, RefitTask, StepCall, Task
from outerfold.shared.metrics import measure
from outerfold.shared.split import Split, derive_seed
from outerfold.shared.store import Store
from outerfold.workers.checkpoint import FileCheckpoint
from outerfold.workers.fingerprint import environment

CURVE_POINTS, PREVIEW_ROWS = 100, 300


@dataclass
class Context:
    """A running task's inputs, and what it has to report beside its result."""

    store: Store
    key: str
    task: Task
    device: str
    environments: list[dict[str, str]] = field(default_factory=list)
    flags: steps.Flags = field(default_factory=lambda: defaultdict(set))

    @property
    def data(self) -> Measurements:
        return _load_data(self.store, self.task.data)

    def split(self) -> Split:
        return Split(**self.store.load(str(self.task.split)).arrays)

    def start(self, pipeline: Pipeline) -> steps.Start:
        origin = _start(self.store, self.task.data, steps.unlearned_part(pipeline).model_dump_json())
        self.note(origin.flags)
        return origin

    def result_of(self, key: str) -> dict[str, np.ndarray]:
        artifact = self.store.load(key)
        self.environments += artifact.meta["environments"]
        self.note(artifact.meta["flags"])
        return artifact.arrays

    def note(self, flags: steps.Flags) -> None:
        for reason, rows in flags.items():
            self.flags[reason].update(rows)

    def synthetic(
        self, pipeline: Pipeline, training: steps.Training, seed: int, generator: str | None
    ) -> tuple[np.ndarray, np.ndarray]:
        state = self.result_of(generator) if generator else None
        return steps.synthetic_rows(pipeline, training, seed, self.device, state)


def run_task(key: str, task: Task, store: Store, device: str) -> bytes:
    context = Context(store, key, task, device)
    arrays = _BODIES[task.kind](task, context)
    # Only generators and networks run on the slot's device.
    context.environments.append(environment(device if task.kind in ("generator", "network") else "cpu"))
    distinct = sorted({tuple(sorted(seen.items())) for seen in context.environments})
    flags = {reason: sorted(rows) for reason, rows in context.flags.items()}
    return Artifact(arrays, {"environments": [dict(seen) for seen in distinct], "flags": flags}).pack()


@lru_cache(maxsize=2)
def _load_data(store: Store, key: str) -> Measurements:
    data = Measurements.from_artifact(store.load(key))
    data.X.flags.writeable = False
    return data


@lru_cache(maxsize=4)
def _start(store: Store, key: str, pipeline: str) -> steps.Start:
    return steps.start(_load_data(store, key), Pipeline.model_validate_json(pipeline))


def _prepare(task: FitTask, context: Context) -> tuple[steps.Training, int]:
    seed = derive_seed(task.seed, task.fold)
    return steps.prepare(context.start(task.pipeline), task.pipeline, context.split().training(task.fold), seed), seed


def train_generator(task: FitTask, context: Context) -> dict[str, np.ndarray]:
    assert task.pipeline.augment
    training, seed = _prepare(task, context) if task.split else (None, task.seed)
    source = steps.augmenter_source(context.start(task.pipeline), task.pipeline, training)
    checkpoint = FileCheckpoint(
        context.store.checkpoint(context.key), environment(context.device), context.environments
    )
    augmenter = steps.fit_augmenter(task.pipeline.augment, source, seed, device=context.device, checkpoint=checkpoint)
    return augmenter.state() | _curves(augmenter)


def train_network(task: FitTask, context: Context) -> dict[str, np.ndarray]:
    assert task.pipeline.model and task.fold is not None
    split, (training, seed) = context.split(), _prepare(task, context)
    validation = split.validation(task.fold)
    sets = {"fold": validation, "auxiliary": context.data.rows(Role.AUXILIARY)}
    stopping = np.concatenate([sets[name] for name in task.pipeline.model.parameters.get("stop_on", ["fold"])])
    added = context.synthetic(task.pipeline, training, seed, task.generator)
    model = steps.fit_model(task.pipeline.model, training, added, seed, context.device, stopping)
    scores = {
        name: _finite(model.estimator.risk(model.inputs(rows)))
        for name, rows in (("validation", validation), ("test", split.test))
    }
    context.note(training.flags)
    return scores | _curves(model.estimator)


def choose_networks(task: ChoiceTask, context: Context) -> dict[str, np.ndarray]:
    """The best candidate's networks score the test set together, by their mean."""
    split = context.split()
    trained = [[context.result_of(key) for key in folds] for folds in task.networks]
    inner = [
        np.mean([_inner_metric(task, context, split.validation(f), n["validation"]) for f, n in enumerate(networks)])
        for networks in trained
    ]
    chosen = trained[best := int(np.argmax(inner))]
    curves = {name: curve for name, curve in chosen[0].items() if name.startswith("loss.")}
    return {"test": np.mean([network["test"] for network in chosen], axis=0), "chosen": np.array(best), **curves}


def tune_and_refit(task: RefitTask, context: Context) -> dict[str, np.ndarray]:
    split, everyone = context.split(), list(range(len(task.candidates)))
    inner = np.zeros(len(everyone))
    for fold in range(split.folds if len(everyone) > 1 else 0):
        rows = split.validation(fold)
        for index, scores in _score_candidates(task, context, everyone, split, fold, rows).items():
            inner[index] += _inner_metric(task, context, rows, scores)
    best = int(np.argmax(inner))
    return {"test": _score_candidates(task, context, [best], split, None, split.test)[best], "chosen": np.array(best)}


def _score_candidates(
    task: RefitTask, context: Context, indices: list[int], split: Split, fold: int | None, rows: np.ndarray
) -> dict[int, np.ndarray]:
    """Candidates share whatever they can: the preprocessing, the synthetic rows, and one fit along a path."""
    seed = derive_seed(task.seed, fold)
    scores: dict[int, np.ndarray] = {}
    for upstream, sharing in groupby(indices, lambda i: task.candidates[i].but(model=None)):
        models = {index: task.candidates[index].model for index in sharing}
        training = steps.prepare(context.start(upstream), upstream, split.training(fold), seed)
        added = context.synthetic(upstream, training, seed, task.generators[min(models)][-1 if fold is None else fold])
        for path in _paths(models):
            model = steps.fit_model(list(path.values())[-1], training, added, seed, context.device)
            estimator, X = model.estimator, model.inputs(rows)
            counts = [call.parameters.get(estimator.path_parameter) for call in path.values()]
            found = estimator.risk_path(X, counts) if len(path) > 1 else estimator.risk(X)[None]
            scores.update(zip(path, _finite(found), strict=True))
        context.note(training.flags)
    return scores


def _paths(models: dict[int, Any]) -> list[dict[int, Any]]:
    """Group the models that differ only in their path parameter, with its largest value last."""
    groups: dict[object, list[tuple[int, int, StepCall]]] = defaultdict(list)
    for index, call in models.items():
        name = step_class(call).path_parameter
        count = call.parameters.get(name)
        groups[call.without(name).model_dump_json() if count else index].append((count, index, call))
    return [{index: call for _, index, call in sorted(group)} for group in groups.values()]


def preview_synthetic(task: FitTask, context: Context) -> dict[str, np.ndarray]:
    """Real and synthetic training rows of one fold on the real rows' first two components, for the report."""
    training, seed = _prepare(task, context)
    X, labels = context.synthetic(task.pipeline, training, seed, task.generator)
    mean = training.X.mean(axis=0)
    plane = principal_components(training.X - mean, 2)[0]
    plane = np.vstack([plane, np.zeros((2 - len(plane), len(mean)))])
    arrays: dict[str, np.ndarray] = {}
    for name, rows, classes in (("real", training.X, training.labels), ("synthetic", X, labels)):
        shown = np.random.default_rng(0).permutation(len(rows))[:PREVIEW_ROWS]
        arrays |= {name: (rows[shown] - mean) @ plane.T, f"{name}_label": classes[shown]}
    trained = context.result_of(task.generator) if task.generator else {}
    return arrays | {name: curve for name, curve in trained.items() if name.startswith("loss.")}


def _inner_metric(task: ChoiceTask | RefitTask, context: Context, rows: np.ndarray, scores: np.ndarray) -> float:
    return measure(task.metric, context.data.label[rows], context.data.unit[rows], scores)


def _finite(scores: np.ndarray) -> np.ndarray:
    if not np.isfinite(scores).all():
        raise DivergedError("The model gave scores that are not finite.")
    return np.asarray(scores, dtype=float)


def _curves(estimator: object) -> dict[str, np.ndarray]:
    """Loss curves, thinned to (step, mean loss) rows."""
    curves = {}
    for name, losses in getattr(estimator, "losses_", {}).items():
        if len(losses):
            stretches = np.array_split(np.arange(len(losses)), min(len(losses), CURVE_POINTS))
            curves[f"loss.{name}"] = np.array([(s[-1] + 1, losses[s].mean()) for s in stretches], np.float32)
    return curves


_BODIES: dict[str, Any] = {
    "generator": train_generator,
    "network": train_network,
    "choice": choose_networks,
    "refit": tune_and_refit,
    "preview": preview_synthetic,
}
