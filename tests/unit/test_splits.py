import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outerfold import InputError
from support.cohorts import spec_for, spectra
from support.engine import study_of

FORMS = [
    {"holdout": {"repeats": 4}},
    {"kfold": {"folds": 4, "repeats": 2}},
    "leave_one_out",
    {"bootstrap": {"repeats": 4}},
]


def table(cases, controls, paired=0, seed=0):
    rng = np.random.default_rng(seed)
    labels = [["cancer"]] * cases + [["control"]] * controls + [["cancer", "control"]] * paired
    rows = [(f"P{i}", label) for i, own in enumerate(labels) for label in own for _ in range(1 + i % 3)]
    return pd.DataFrame(rows, columns=["patient", "diagnosis"]).assign(
        g=rng.normal(size=len(rows)), h=rng.normal(size=len(rows))
    )


def splits_of(frame, **options):
    study = study_of(spec_for(frame, {"a": {"model": "logistic"}}, **options))
    return study.cohorts[0], study.splits


@given(st.integers(7, 20), st.integers(7, 40), st.integers(0, 6), st.sampled_from(FORMS), st.integers(0, 99))
def test_no_patient_is_on_two_sides_and_every_part_has_both_classes(cases, controls, paired, outer, seed):
    cohort, splits = splits_of(table(cases, controls, paired), outer=outer, inner=3, seed=seed)
    patient, label = cohort.patient_id, cohort.measurements.label
    for split in splits:
        assert not set(patient[split.train]) & set(patient[split.test])
        assert len(set(patient) - set(patient[split.train]) - set(patient[split.test])) <= (outer == "leave_one_out")
        assert outer == "leave_one_out" or set(label[split.test]) == {0, 1}
        for fold in range(3):
            assert not set(patient[split.training(fold)]) & set(patient[split.validation(fold)])
            assert set(label[split.validation(fold)]) == set(label[split.training(fold)]) == {0, 1}


def test_holdout_is_stratified_and_its_splits_differ():
    cohort, splits = splits_of(table(10, 40), repeats=20)
    tested = [frozenset(cohort.patient_id[split.test]) for split in splits]
    assert {(len(ids), sum(int(one[1:]) < 10 for one in ids)) for ids in tested} == {(15, 3)}
    assert len(set(tested)) == 20


@pytest.mark.parametrize("outer", [{"kfold": {"folds": 5}}, "leave_one_out"])
def test_folds_test_every_row_once(outer):
    cohort, splits = splits_of(table(9, 14), outer=outer)
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(len(cohort.patient_id)))


def test_leave_one_out_trains_on_the_same_class_sizes_every_time():
    cohort, splits = splits_of(spectra(patients=15, replicates=1), outer="leave_one_out")
    assert {tuple(np.bincount(cohort.measurements.label[split.train])) for split in splits} == {(7, 6)}


def test_a_bootstrap_draws_as_many_patients_of_each_class_as_there_are():
    cohort, splits = splits_of(spectra(patients=60, replicates=1), outer={"bootstrap": {"repeats": 100}})
    assert {tuple(np.bincount(cohort.measurements.label[split.train])) for split in splits} == {(30, 30)}
    assert np.mean([len(split.test) for split in splits]) / 60 == pytest.approx((29 / 30) ** 30, abs=0.02)


def test_splits_ignore_row_order_values_and_the_number_of_repeats_but_not_the_seed():
    def roles(frame, **options):
        cohort, splits = splits_of(frame, **options)
        return [sorted(zip(cohort.patient_id[split.train], split.fold, strict=True)) for split in splits]

    usual = roles(table(10, 12), repeats=3)
    assert roles(table(10, 12, seed=1).sample(frac=1, random_state=0), repeats=5)[:3] == usual
    assert roles(table(10, 12), repeats=3, seed=1) != usual


def test_a_group_stays_together():
    frame = spectra().assign(set=np.arange(48) // 4)
    cohort, splits = splits_of(frame, data={"group": "set"}, repeats=5)
    sets = frame["set"].to_numpy()[cohort.file_row]
    for split in splits:
        assert not set(sets[split.train]) & set(sets[split.test])
        assert not set(sets[split.training(0)]) & set(sets[split.validation(0)])


def test_leave_out_makes_one_split_per_site():
    frame = spectra().assign(site=np.repeat(["Leeds", "York", "leeds ", "Hull"], 12))
    cohort, splits = splits_of(frame, outer={"leave_out": "site"})
    assert [(set(cohort.site[split.test]), len(split.test)) for split in splits] == [
        ({"Hull"}, 12),
        ({"Leeds"}, 24),
        ({"York"}, 12),
    ]


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (
            table(3, 30),
            {"inner": 5},
            r'5 inner folds need 5 training patients per class, and "cancer" has 2 \(of 3 .*"inner: 2"',
        ),
        (table(3, 30), {"outer": {"kfold": {"folds": 5}}}, '5 folds need 5 patients per class, and "cancer" has 3'),
        (table(4, 30), {"outer": {"holdout": {"test": 0.1}}}, 'A test set would hold no "cancer" patient'),
        (
            spectra().assign(s=["a"] * 46 + ["b"] * 2),
            {"outer": {"leave_out": "s"}},
            'The s "b" has no "control" patient',
        ),
        (
            spectra().assign(s=["a"] * 23 + ["b"] * 25),
            {"outer": {"leave_out": "s"}},
            'Patient "P011" belongs to more than one s',
        ),
    ],
)
def test_an_impossible_split_is_refused_with_the_counts(frame, options, message):
    with pytest.raises(InputError, match=message):
        splits_of(frame, **options)
