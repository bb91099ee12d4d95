"""Numba kernels for the CNN on a CPU.

Arrays are (batch, channel, length) float32, worked on one row at a time so that the row stays in L1.
`taps` is a tuple as long as the convolution kernel: a tuple's length is known at compile time, so
LLVM unrolls the loops over it. Everything is in this one file because Numba's cache does not notice
a change to a helper elsewhere.
"""

from typing import Any

import numba
import numpy as np

from outerfold.shared.settings import private_folder

Taps = tuple[int, ...]
ZERO, ONE = np.float32(0), np.float32(1)

# Numba picks each cache folder when a function is decorated, and an installed package may be read-only.
_users_cache, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(private_folder("kernels"))
# No "nnan" or "ninf": a diverged network must still show as one.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}}
kernel = numba.njit(cache=True, nogil=True, **_OPTIONS)
# A helper that is called is optimised twice, alone and inside its caller, and the two round differently.
# A fresh compile would run the first and a cached one the second, so helpers are always inlined.
inlined = numba.njit(inline="always", **_OPTIONS)


@inlined
def _correlate(
    out: np.ndarray, rows: np.ndarray, weight: np.ndarray, bias: np.ndarray, taps: Taps, spare: np.ndarray
) -> None:
    """out[c, i] = bias[c] + the sum over s and k of weight[c, s, k] * rows[s, i + k].

    Two output rows share each load. `spare` stands in for the partner of an odd last one.
    """
    for c in range(0, len(out), 2):
        d = min(c + 1, len(out) - 1)
        first, second = out[c], out[d] if d > c else spare
        for i in range(len(first)):
            first[i], second[i] = bias[c], bias[d]
        for source in range(len(rows)):
            row, v, w = rows[source], weight[c, source], weight[d, source]
            for i in range(len(first)):
                to_first, to_second = first[i], second[i]
                for k in range(len(taps)):
                    to_first += v[k] * row[i + k]
                    to_second += w[k] * row[i + k]
                first[i], second[i] = to_first, to_second


@kernel
def convolve(
    x: np.ndarray, weight: np.ndarray, bias: np.ndarray, taps: Taps, active: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fill `active` with relu(conv(x)), and return its mean and variance by channel."""
    batch, channels, length = active.shape
    sums, squares = np.zeros(channels), np.zeros(channels)
    spare = np.empty(length, np.float32)
    for b in range(batch):
        _correlate(active[b], x[b], weight, bias, taps, spare)
        for c in range(channels):
            row = active[b, c]
            # Sums about one of the row's own values do not cancel when the mean dwarfs the spread.
            pivot, total, square = max(row[0], ZERO), ZERO, ZERO
            for i in range(length):
                value = ZERO if row[i] < ZERO else row[i]
                row[i] = value
                total += value - pivot
                square += (value - pivot) * (value - pivot)
            origin = np.float64(pivot)
            sums[c] += total + length * origin
            squares[c] += square + origin * (2.0 * total + length * origin)
    mean = sums / (batch * length)
    return mean, np.maximum(squares / (batch * length) - mean * mean, 0.0)


@kernel
def normalise_and_pool(
    active: np.ndarray, mean: np.ndarray, gain: np.ndarray, shift: np.ndarray, out: np.ndarray
) -> None:
    for b in range(out.shape[0]):
        for c in range(out.shape[1]):
            row, pooled, m, g, s = active[b, c], out[b, c], mean[c], gain[c], shift[c]
            for i in range(len(pooled)):
                first, second = g * (row[2 * i] - m), g * (row[2 * i + 1] - m)
                pooled[i] = (second if second > first else first) + s


@kernel
def pooled_sums(
    grad: np.ndarray, active: np.ndarray, mean: np.ndarray, gain: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """By channel: the sum of the gradient, and of the gradient times the centred value that won the pool."""
    sums, products = np.zeros(len(mean)), np.zeros(len(mean))
    for b in range(grad.shape[0]):
        for c in range(grad.shape[1]):
            row, incoming, m, sign = active[b, c], grad[b, c], mean[c], np.sign(gain[c])
            total, product = ZERO, ZERO
            for i in range(len(incoming)):
                first, second = row[2 * i], row[2 * i + 1]
                total += incoming[i]
                product += incoming[i] * ((second if sign * second > sign * first else first) - m)
            sums[c] += total
            products[c] += product
    return sums, products


@inlined
def _unpool(
    out: np.ndarray, incoming: np.ndarray, row: np.ndarray, m: float, g: float, offset: float, slope: float
) -> None:
    """The gradient before ReLU, for one row. A tie goes to the first of a pair, as in PyTorch."""
    sign = np.sign(g)
    for i in range(len(incoming)):
        first, second, passed = row[2 * i], row[2 * i + 1], g * incoming[i]
        second_won = sign * second > sign * first
        to_first = (ZERO if second_won else passed) - offset - slope * (first - m)
        to_second = (passed if second_won else ZERO) - offset - slope * (second - m)
        out[2 * i] = to_first if first > ZERO else ZERO
        out[2 * i + 1] = to_second if second > ZERO else ZERO
    if len(row) % 2:
        out[-1] = -offset - slope * (row[-1] - m) if row[-1] > ZERO else ZERO


@inlined
def _add_five_lags(out_a: np.ndarray, out_b: np.ndarray, a: np.ndarray, b: np.ndarray, row: np.ndarray) -> None:
    """out_a[k] += a · row[k:] and out_b[k] += b · row[k:] for k below 5, with all ten sums in registers."""
    a0 = a1 = a2 = a3 = a4 = b0 = b1 = b2 = b3 = b4 = ZERO
    for i in range(len(a)):
        r0, r1, r2, r3, r4, u, v = row[i], row[i + 1], row[i + 2], row[i + 3], row[i + 4], a[i], b[i]
        a0, a1, a2, a3, a4 = a0 + u * r0, a1 + u * r1, a2 + u * r2, a3 + u * r3, a4 + u * r4
        b0, b1, b2, b3, b4 = b0 + v * r0, b1 + v * r1, b2 + v * r2, b3 + v * r3, b4 + v * r4
    for k in range(5):
        out_a[k] += (a0, a1, a2, a3, a4)[k]
        out_b[k] += (b0, b1, b2, b3, b4)[k]


@inlined
def _total(row: np.ndarray) -> np.float32:
    total = ZERO
    for i in range(len(row)):
        total += row[i]
    return total


@kernel
def backpropagate(
    grad: np.ndarray,
    x: np.ndarray,
    active: np.ndarray,
    weight: np.ndarray,
    norm: np.ndarray,
    taps: Taps,
    grad_x: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradients of the convolution's weight and bias, and fill `grad_x` unless it is empty.

    The rows of `norm` are each channel's mean, gain, and the offset and slope of batch norm's gradient.
    """
    batch, channels, length = active.shape
    sources, width = x.shape[1], len(taps)
    flipped = np.ascontiguousarray(weight[:, :, ::-1].transpose(1, 0, 2))
    # Room to work in twos and fives whatever the sizes. What lands in the margin is cut off.
    lags, grad_bias = np.zeros((channels, sources + 1, width + 4), np.float32), np.zeros(channels, np.float32)
    padded = np.zeros((channels, length + 2 * (width - 1) + 4), np.float32)
    no_bias, spare = np.zeros(sources, np.float32), np.empty(x.shape[2], np.float32)
    for b in range(batch):
        for c in range(channels):
            delta = padded[c, width - 1 : width - 1 + length]
            _unpool(delta, grad[b, c], active[b, c], norm[0, c], norm[1, c], norm[2, c], norm[3, c])
            grad_bias[c] += _total(delta)
            for s in range(0, sources, 2):
                first, second = x[b, s], x[b, min(s + 1, sources - 1)]
                for k in range(0, width, 5):
                    _add_five_lags(lags[c, s, k:], lags[c, s + 1, k:], first, second, padded[c, k:])
        if grad_x.size:
            _correlate(grad_x[b], padded, flipped, no_bias, taps, spare)
    return lags[:, :sources, width - 1 :: -1].copy(), grad_bias


@kernel
def rmsprop(value: np.ndarray, grad: np.ndarray, square: np.ndarray, rate: float, decay: float, eps: float) -> None:
    # The floor keeps a dead unit's average from decaying into slow subnormal numbers.
    r, d, e, floor = np.float32(rate), np.float32(decay), np.float32(eps), np.float32(1e-30)
    for i in range(len(value)):
        square[i] = d * square[i] + (ONE - d) * grad[i] * grad[i] + floor
        value[i] -= r * grad[i] / (np.sqrt(square[i]) + e)


numba.config.CACHE_DIR = _users_cache
