"""The CNN in PyTorch. On a CPU, each convolution block and the optimiser run as fused kernels."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from outerfold.methods import cnn_kernels as kernels

# Keras's RMSprop settings, which the FTIR paper used.
RMSPROP_DECAY, RMSPROP_EPS = 0.9, 1e-7


def build_network(
    blocks: Sequence[nn.Module], width: int, dense: Sequence[int], dropout: Sequence[float]
) -> nn.Sequential:
    """`width` is the number of values that the blocks give for each row."""
    layers = [*blocks, nn.Flatten()]
    for units, rate in zip(dense, dropout, strict=True):
        layers += [nn.Linear(width, units), nn.ReLU(), nn.Dropout(rate)]
        width = units
    return nn.Sequential(*layers, nn.Linear(width, 2))


class ConvBlock(nn.Module):
    """Convolution, ReLU, batch norm, and max pooling by two."""

    def __init__(self, channels: int, filters: int, kernel_size: int) -> None:
        super().__init__()
        self.conv = nn.Conv1d(channels, filters, kernel_size)
        self.norm = nn.BatchNorm1d(filters)

    def forward(self, x: Tensor) -> Tensor:
        if x.device.type != "cpu":
            return self.by_layers(x)
        conv, norm = self.conv, self.norm
        return _FusedBlock.apply(x.contiguous(), conv.weight, conv.bias, norm.weight, norm.bias, norm)

    def by_layers(self, x: Tensor) -> Tensor:
        return functional.max_pool1d(self.norm(functional.relu(self.conv(x))), 2)


class _FusedBlock(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, scale: Tensor, shift: Tensor, norm: Any) -> Tensor:
        ctx.taps, ctx.training = (0,) * weight.shape[2], norm.training
        length = x.shape[2] - weight.shape[2] + 1
        active = x.new_empty(len(x), len(weight), length)
        mean, variance = kernels.convolve(_view(x), _view(weight), _view(bias), ctx.taps, _view(active))
        if norm.training:
            _track(norm, mean, variance, len(x) * length)
        else:
            mean, variance = _view(norm.running_mean), _view(norm.running_var)
        ctx.inverse_sd = 1 / np.sqrt(variance + norm.eps)
        ctx.mean, ctx.gain = np.array([mean, _view(scale) * ctx.inverse_sd], np.float32)
        out = x.new_empty(len(x), len(weight), length // 2)
        kernels.normalise_and_pool(_view(active), ctx.mean, ctx.gain, _view(shift), _view(out))
        ctx.save_for_backward(x, weight, active)
        return out

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, active = map(_view, ctx.saved_tensors)
        grad = _view(grads[0].contiguous())
        grad_shift, products = kernels.pooled_sums(grad, active, ctx.mean, ctx.gain)
        grad_scale = products * ctx.inverse_sd
        # Running statistics do not depend on the batch, so no gradient flows through them.
        share = ctx.gain * ctx.training / (active.shape[0] * active.shape[2])
        norm = np.array([ctx.mean, ctx.gain, share * grad_shift, share * grad_scale * ctx.inverse_sd], np.float32)
        grad_x = torch.empty(x.shape if ctx.needs_input_grad[0] else (0, 0, 0), dtype=torch.float32)
        by_conv = kernels.backpropagate(grad, x, active, weight, norm, ctx.taps, _view(grad_x))
        by_parameter = [torch.from_numpy(g.astype(np.float32)) for g in (*by_conv, grad_scale, grad_shift)]
        return grad_x if ctx.needs_input_grad[0] else None, *by_parameter, None


def _track(norm: Any, mean: np.ndarray, variance: np.ndarray, count: int) -> None:
    unbiased = variance * count / (count - 1)
    for running, seen in ((_view(norm.running_mean), mean), (_view(norm.running_var), unbiased)):
        running += norm.momentum * (seen - running)
    _view(norm.num_batches_tracked)[...] += 1


def _view(tensor: Tensor) -> np.ndarray:
    return tensor.detach().numpy()


class FusedRMSprop:
    """torch.optim.RMSprop for CPU tensors, in one pass over memory."""

    def __init__(self, parameters: Iterable[nn.Parameter], rate: float) -> None:
        self._rate = rate
        self._state = [(p, _view(p).reshape(-1), np.zeros(p.numel(), np.float32)) for p in parameters]

    def zero_grad(self) -> None:
        for parameter, _, _ in self._state:
            parameter.grad = None

    def step(self) -> None:
        for parameter, value, square in self._state:
            assert parameter.grad is not None
            grad = parameter.grad.numpy().reshape(-1)
            kernels.rmsprop(value, grad, square, self._rate, RMSPROP_DECAY, RMSPROP_EPS)


def rmsprop(network: nn.Module, rate: float, device: torch.device) -> FusedRMSprop | torch.optim.RMSprop:
    if device.type == "cpu":
        return FusedRMSprop(network.parameters(), rate)
    return torch.optim.RMSprop(network.parameters(), rate, alpha=RMSPROP_DECAY, eps=RMSPROP_EPS)
