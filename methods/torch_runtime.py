"""Devices, seeds and weights, for every step that uses PyTorch."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from outerfold.shared.errors import InputError


def find_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
    except RuntimeError:
        raise InputError(f'"{name}" is not a device. Use "cpu", "cuda" or "cuda:1".') from None
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f'PyTorch {torch.__version__} finds no device "{name}". Use "cpu".')
    return device


@contextmanager
def seeded(seed: int | None, device: torch.device) -> Iterator[None]:
    """Seed PyTorch inside, and leave the caller's random state as it was."""
    cards = [device] if device.type == "cuda" else []
    seed = int(np.random.default_rng(seed).integers(2**63))
    with torch.random.fork_rng(cards):
        torch.default_generator.manual_seed(seed)
        for card in cards:
            with torch.cuda.device(card):
                torch.cuda.manual_seed(seed)
        yield


def as_tensor(values: np.ndarray, device: torch.device) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float32, device=device)


def weights_of(network: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {name: tensor.clone() for name, tensor in network.state_dict().items()}
