"""Public data, from the folder that OUTERFOLD_TEST_DATA names."""

import numpy as np
import pytest

import outerfold
from support.cohorts import spec_for
from support.engine import study_of, summary_of


def test_serum_raman_suspected_against_healthy(cohorts):
    arms = {
        "cnn": {"model": "cnn"},
        "wgan": {"augment": {"wgan": {"n": 1000}}, "model": "cnn"},
        "pls": {"model": "pls_da"},
    }
    data = {"positive": "suspected", "negative": "healthy"}
    spec = spec_for(cohorts / "serum_raman.csv", arms, repeats=10, inner=3, data=data, preprocess=["snv"])
    aucs = outerfold.run(spec, progress=False).summary()["auc_patient"]
    assert aucs.min() > 0.74
    assert aucs["wgan"] > 0.79


def test_the_published_external_set_holds_the_training_patients(cohorts):
    data = {"positive": "covid", "external": cohorts / "saliva_ftir_patient_means.csv"}
    with pytest.raises(outerfold.InputError, match="61 patients in all"):
        study_of(spec_for(cohorts / "saliva_ftir.csv", data=data, outer="external"))


def test_the_synthetic_case_nears_its_bayes_limit_and_does_not_pass_it(cohorts):
    spec = {
        "data": {"simulate": {"mixture": {"components": cohorts / "atr_components.csv"}}},
        "validation": {"outer": "kfold"},
        "arms": {"a": {"model": {"pca_lda_svm": {"class_specific": {"sweep": [False, True]}}}}},
    }
    found = [summary_of(spec | {"seed": seed})["arms"].values() for seed in range(10)]
    means = np.mean([[arm["auc_patient"]["mean"] for arm in arms] for arms in found], axis=0)
    assert ((means > 0.82) & (means < 0.906)).all(), means
