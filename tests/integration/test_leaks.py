"""No leak can be written down: held-out patients shape nothing that is learned, for any registered step."""

import numpy as np
import pandas as pd
import pytest

from outerfold.methods.registry import steps
from outerfold.shared.cohort import Role
from support.cohorts import TINY_CNN, TINY_WGAN, spec_for, spectra
from support.engine import compute, messages, summary_of
from support.steps import SETTINGS, arm_with, cohort_for, names

EVERY = names("preprocess", "select", "augment", "model")


def altered(table, patient):
    changed, rows = table.copy(), table["patient"] == patient
    features = [column for column in table if column[0].isdigit()]
    changed.loc[rows, features] = np.random.default_rng(1).uniform(1, 30, (rows.sum(), len(features)))
    return changed


def assert_others_unchanged(table, arm, **options):
    before = compute(spec_for(table, {"a": arm}, repeats=1, **options))
    cohort, test = before.study.cohorts[0], before.study.splits[0].test
    after = compute(spec_for(altered(table, cohort.patient_id[test[0]]), {"a": arm}, repeats=1, **options))
    own = cohort.measurements.group[test] == cohort.measurements.group[test[0]]
    old, new = before.arms["a"].scores[0], after.arms["a"].scores[0]
    np.testing.assert_array_equal(new[~own], old[~own])
    return not np.array_equal(new[own], old[own])


@pytest.mark.parametrize("name", EVERY)
def test_a_test_patient_changes_no_other_groups_score(name):
    table, data = cohort_for(name)
    own_changed = assert_others_unchanged(table, arm_with(name), data=data)
    assert own_changed or name == "decision_tree"  # a leaf's score need not move


@pytest.mark.parametrize(
    "outer",
    [
        {"kfold": {"folds": 3}},
        {"bootstrap": {"repeats": 1}},
        "leave_one_out",
        {"external": {"repeats": 1}},
        {"leave_out": "site"},
    ],
    ids=str,
)
def test_nor_under_any_protocol_with_tuning(outer):
    table = spectra(patients=16).assign(site=np.repeat(["a", "b"], 16))
    data = {"external": {"column": "site", "value": "b"}} if "external" in outer else {"ignore": "site"}
    arm = {
        "preprocess": ["emsc", "scale"],
        "select": "vip",
        "augment": "gaussian",
        "model": {"pls_da": {"components": {"tune": [1, 3]}}},
    }
    if outer == "leave_one_out":
        assert_loo_trains_without_its_patient(table, arm, data)
    else:
        assert assert_others_unchanged(table, arm, outer=outer, data=data)


def assert_loo_trains_without_its_patient(table, arm, data):
    """Its test set is one patient, so one of their spectra changes and the other's score must not."""
    changed = table.copy()
    changed.iloc[0, 2:50] += np.linspace(0, 5, 48) ** 3
    scores = [
        compute(spec_for(t, {"a": arm}, outer="leave_one_out", data=data)).arms["a"].scores[0] for t in (table, changed)
    ]
    assert np.isclose(scores[0][:, None], scores[1], rtol=0, atol=1e-12).sum() == 1


@pytest.mark.parametrize(
    "name", [name for name in names("preprocess", "select", "augment") if getattr(steps()[name], "learns", True)]
)
def test_a_validation_patient_changes_nothing_that_its_fold_learns(name):
    """One epoch leaves early stopping no choice, so even the network must stay as it was."""
    table, data = cohort_for(name)
    arm = {"augment": TINY_WGAN} | arm_with(name) | {"model": {"fnn": SETTINGS["fnn"] | {"max_epochs": 1}}}
    before = compute(spec_for(table, {"a": arm}, repeats=1, data=data))
    patient = before.study.cohorts[0].patient_id[before.study.splits[0].validation(0)[0]]
    after = compute(spec_for(altered(table, patient), {"a": arm}, repeats=1, data=data))

    def learned(board, fold):
        tasks = messages(board.plan, "generator") | messages(board.plan, "network")
        outputs = [board.store.load(key).arrays for key, task in tasks.items() if task.fold == fold]
        return [
            array.tobytes()
            for arrays in outputs
            for name, array in sorted(arrays.items())
            if name not in ("validation", "loss.stopping")
        ]

    assert learned(after, 0) == learned(before, 0)
    assert learned(after, 1) != learned(before, 1)


def test_auxiliary_rows_pass_through_each_folds_own_steps_and_shape_none():
    table, data = cohort_for("real")
    arm = {
        "preprocess": ["snv", "emsc", "scale"],
        "model": {"cnn": TINY_CNN["cnn"] | {"max_epochs": 1, "stop_on": ["fold", "auxiliary"]}},
    }
    generated = arm | {"augment": {"wgan": TINY_WGAN["wgan"] | {"source": "auxiliary"}}}
    assert assert_others_unchanged(table, generated, data=data)
    boards = [
        compute(spec_for(t, {"a": arm, "b": generated}, repeats=1, data=data)) for t in (table, altered(table, "P023"))
    ]
    assert (
        boards[0].study.cohorts[0].patient_id[boards[0].study.cohorts[0].measurements.rows(Role.AUXILIARY)][-1]
        == "P023"
    )
    np.testing.assert_array_equal(*(board.arms["a"].scores[0] for board in boards))
    assert not np.array_equal(*(board.arms["b"].scores[0] for board in boards))
    stopping = [board.store.load(board.plan.outcomes["a"][0]).arrays["loss.stopping"] for board in boards]
    assert not np.array_equal(*stopping)


def test_near_identical_replicates_with_random_labels_give_chance():
    """40 patients × 9 spectra. Splits that ignored patients would score 1."""
    arms = {
        "cnn": {"model": {"cnn": {"max_epochs": 8}}},
        "wgan": {"augment": {"wgan": {"steps": 40, "n": 200}}, "model": {"cnn": {"max_epochs": 6}}},
        "pls": {"model": {"pls_da": {"components": {"tune": [2, 10]}}}},
    }
    aucs = []
    for seed in range(8):
        table = spectra(patients=40, replicates=9, effect=0, noise=1e-3, seed=seed)
        found = summary_of(spec_for(table, arms, repeats=2, preprocess=["emsc", "scale"], seed=seed))["arms"].values()
        aucs.append([[arm[f"auc_{level}"]["mean"] for level in ("patient", "spectrum")] for arm in found])
    assert np.abs(np.mean(aucs, axis=0) - 0.5).max() < 0.12


def test_bootstrap_with_vip_on_pure_noise_gives_chance():
    arms = {"a": {"select": "vip", "model": {"pls_da": {"components": {"tune": [1, 3]}}}}}
    aucs = []
    for seed in range(12):
        noise = pd.DataFrame(np.random.default_rng(seed).normal(size=(78, 455))).add_prefix("v")
        table = pd.concat([spectra(78, 1).iloc[:, :2], noise], axis=1)
        spec = spec_for(table, arms, outer={"bootstrap": {"repeats": 10}}, preprocess=["scale"])
        aucs.append(summary_of(spec)["arms"]["a"]["auc_patient"]["mean"])
    assert abs(np.mean(aucs) - 0.5) < 0.06
