"""CNN and GAN training against plain PyTorch, side by side on one core. Exits with 1 if a target is missed."""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import plain_pytorch
import torch

from outerfold.methods import WGAN, CNNClassifier, SerumFTIR
from outerfold.workers.fingerprint import environment

ROWS, EPOCHS, PAPER_STEPS, TIMED_STEPS = 640, 5, 1200, 10
# Points and batch size. The first is the paper's, for which the targets hold.
SHAPES = ((1802, 32), (1802, 128), (900, 32), (3551, 32), (251, 32))
CNN_TARGET, GAN_TARGET = 3, 100


def cohort(points: int) -> tuple[np.ndarray, np.ndarray]:
    table = SerumFTIR(patients=ROWS // 8, replicates=8, random_state=0).tables()["data"]
    columns = 2 + np.linspace(0, 3550, points).astype(int)
    return table.iloc[:, columns].to_numpy(), (table["diagnosis"] == "case").to_numpy(int)


def medians(*runs: Callable[[], object], repeats: int) -> list[float]:
    """Each is run once to warm up, and then they take turns."""
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(repeats + 1):
        for run, own in zip(runs, times, strict=True):
            began = time.perf_counter()
            run()
            own.append(time.perf_counter() - began)
    return [statistics.median(own[1:]) for own in times]


def main() -> int:
    torch.set_num_threads(1)
    print(environment("cpu"))
    print(f"\n{EPOCHS} epochs of {ROWS} rows\n| Points | Batch | Plain PyTorch | `CNNClassifier.fit` | Ratio |")
    ratios = []
    for points, batch in SHAPES:
        X, y = cohort(points)
        ours = partial(CNNClassifier(max_epochs=EPOCHS, batch_size=batch).fit, X, y)
        plain, fused = medians(partial(plain_pytorch.fit_cnn, X, y, EPOCHS, batch), ours, repeats=5)
        ratios.append(plain / fused)
        print(f"| {points:,} | {batch} | {plain:.2f} s | {fused:.2f} s | {ratios[-1]:.1f}× |")

    X, y = cohort(1802)
    paper = (partial(plain_pytorch.fit_paper_gan, X, y, steps) for steps in (1, 1 + TIMED_STEPS))
    setup, longer, wgan = medians(*paper, partial(WGAN().fit, X, y), repeats=3)
    step = (longer - setup) / TIMED_STEPS
    print(f"\nThe paper's GAN: {step:.2f} s a generator step, so {PAPER_STEPS * step:.0f} s for {PAPER_STEPS:,}.")
    print(f"WGAN.fit: {wgan:.2f} s, which is {PAPER_STEPS * step / wgan:.0f}× faster.")
    return int(ratios[0] < CNN_TARGET or PAPER_STEPS * step / wgan < GAN_TARGET)


if __name__ == "__main__":
    sys.exit(main())
