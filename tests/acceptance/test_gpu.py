"""Skipped without a card. `make gpu` checks and times more."""

import pytest
import torch

import outerfold
from support.cohorts import TINY_CNN, TINY_WGAN, spec_for, spectra


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_slots_use_the_gpu_though_their_parent_has_used_it_already():
    torch.ones(1, device="cuda")
    arms = {"a": {"augment": TINY_WGAN, "model": TINY_CNN, "pool": "gpu"}}
    results = outerfold.run(spec_for(spectra(), arms), progress=False)
    assert results.complete, results.warnings
    assert any(versions["device"].startswith("cuda") for versions in results.data["versions"])
