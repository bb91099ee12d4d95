"""Scores depend on the cohort and the spec, and not on how the file or the arms were laid out."""

import numpy as np
import pytest

from support.cohorts import spec_for
from support.engine import compute
from support.steps import arm_with, cohort_for, names


@pytest.mark.parametrize("name", names("preprocess", "select", "augment", "model"))
def test_row_order_axis_direction_and_arm_names_change_no_score(name, monkeypatch, tmp_path):
    table, data = cohort_for(name)
    usual = compute(spec_for(table, {"a": arm_with(name)}, repeats=1, data=data))
    monkeypatch.setenv("OUTERFOLD_HOME", str(tmp_path / "empty"))
    turned = table.sample(frac=1, random_state=0).iloc[:, ::-1]
    again = compute(
        spec_for(turned, {"first": {"preprocess": "impute", "model": "svm"}, "b": arm_with(name)}, repeats=1, data=data)
    )
    np.testing.assert_array_equal(again.arms["b"].scores[0], usual.arms["a"].scores[0])
    rows = [board.study.cohorts[0].file_row for board in (usual, again)]
    assert turned.index[rows[1]].tolist() == rows[0].tolist()
