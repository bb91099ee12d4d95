"""The CPU kernels against PyTorch's own layers, run in double precision."""

import copy
import os
import subprocess
import sys

import pytest
import torch

from outerfold.methods.cnn_network import RMSPROP_DECAY, RMSPROP_EPS, ConvBlock, FusedRMSprop


def assert_close(ours, theirs):
    torch.testing.assert_close(ours.double(), theirs.double(), rtol=1e-4, atol=2e-5 * max(1, theirs.abs().max().item()))


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    ("batch", "channels", "filters", "length", "width"),
    [
        (32, 1, 10, 1802, 5),
        (7, 10, 10, 899, 5),
        (1, 1, 10, 251, 5),
        (1, 3, 5, 7, 5),
        (4, 2, 3, 64, 8),
        (3, 5, 4, 33, 1),
    ],
)
def test_outputs_gradients_and_running_statistics(batch, channels, filters, length, width, training):
    torch.manual_seed(length)
    fused = ConvBlock(channels, filters, width).train(training)
    with torch.no_grad():
        for tensor in (fused.norm.weight, fused.norm.bias, fused.norm.running_mean):
            tensor.normal_()
        fused.norm.weight[:3] = torch.tensor([-0.7, 0.0, 1.3])
    plain = copy.deepcopy(fused).double()
    for _ in range(2):
        x = torch.randn(batch, channels, length, requires_grad=True)
        same_x = x.detach().double().requires_grad_()
        ours, theirs = fused(x), plain.by_layers(same_x)
        assert type(ours.grad_fn).__name__ == "_FusedBlockBackward"
        incoming = torch.randn(ours.shape)
        ours.backward(incoming)
        theirs.backward(incoming.double())
        assert_close(ours, theirs)
        assert_close(x.grad, same_x.grad)
        for mine, other in zip(fused.parameters(), plain.parameters(), strict=True):
            assert_close(mine.grad, other.grad)
        for mine, other in zip(fused.buffers(), plain.buffers(), strict=True):
            assert_close(mine, other)


@pytest.mark.parametrize("bias", [-100.0, 300.0])
def test_dead_channels_and_a_mean_that_dwarfs_the_spread(bias):
    torch.manual_seed(0)
    fused, x = ConvBlock(1, 4, 5), torch.randn(8, 1, 500)
    torch.nn.init.constant_(fused.conv.bias, bias)
    plain = copy.deepcopy(fused).double()
    torch.testing.assert_close(fused(x).double(), plain.by_layers(x.double()), atol=1e-3, rtol=0)
    assert_close(fused.norm.running_var, plain.norm.running_var)


def test_a_nan_is_not_hidden():
    x = torch.randn(2, 1, 40)
    x[0, 0, 7] = torch.nan
    assert ConvBlock(1, 2, 5)(x).isnan().all()


def test_rmsprop_takes_pytorchs_steps():
    torch.manual_seed(0)
    ours = torch.nn.Parameter(torch.randn(5, 37))
    theirs = torch.nn.Parameter(ours.detach().clone())
    optimisers = FusedRMSprop([ours], 0.01), torch.optim.RMSprop([theirs], 0.01, RMSPROP_DECAY, RMSPROP_EPS)
    for _ in range(10):
        ours.grad = theirs.grad = torch.randn(5, 37) * torch.arange(37)
        for optimiser in optimisers:
            optimiser.step()
    assert_close(ours, theirs)


def test_kernels_give_the_same_bits_just_compiled_and_from_the_cache(tmp_path):
    code = """
import numpy as np
from outerfold.methods import CNNClassifier
X = np.random.default_rng(0).normal(size=(50, 901))
print(CNNClassifier(max_epochs=3, random_state=0).fit(X, np.arange(50) % 2).risk(X).tolist())
"""
    env = os.environ | {"OUTERFOLD_HOME": str(tmp_path / "new")}
    compiled, cached = (subprocess.check_output([sys.executable, "-c", code], env=env) for _ in range(2))
    assert list((tmp_path / "new").rglob("*.nbc"))
    assert compiled == cached
