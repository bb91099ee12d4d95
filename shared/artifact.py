"""The one format in which data and task outputs are stored and sent."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import safetensors.numpy

from outerfold.shared.errors import InputError

KEY_PATTERN = "[0-9a-f]{64}"


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class Artifact:
    """Arrays and JSON. Reading one never runs code."""

    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    meta: dict[str, Any] = field(default_factory=dict)

    def pack(self) -> bytes:
        meta = np.frombuffer(json.dumps(self.meta, sort_keys=True).encode(), np.uint8)
        arrays = {name: np.asarray(array, order="C") for name, array in self.arrays.items()}
        return safetensors.numpy.save({**arrays, "meta": meta})

    @classmethod
    def unpack(cls, content: bytes) -> Self:
        try:
            arrays = safetensors.numpy.load(content)
            meta = json.loads(arrays.pop("meta").tobytes())
        except (safetensors.SafetensorError, KeyError, ValueError) as error:
            raise InputError(f"This is not an Outerfold artifact, or it is damaged: {error}") from None
        return cls(arrays, meta)
