"""The artifact store: data by content hash, and task outputs by task key.

An artifact is written, synced and then linked into place, so it is whole or absent, and the first
writer wins. Several processes may share one store.
"""

import hashlib
import json
import os
import re
import secrets
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy

from outerfold.shared.errors import InputError, UnavailableError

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


@dataclass(frozen=True)
class Store:
    root: Path

    def path(self, key: str) -> Path:
        if not re.fullmatch(KEY_PATTERN, key):
            raise InputError(f'"{key}" is not an artifact key.')
        return self.root / f"objects/{key[:2]}/{key}"

    def __contains__(self, key: str) -> bool:
        return self.path(key).exists()

    def read(self, key: str) -> bytes:
        return self.path(key).read_bytes()

    def load(self, key: str) -> Artifact:
        return Artifact.unpack(self.read(key))

    def put(self, key: str, content: bytes) -> None:
        if key not in self:
            write_whole(self.path(key), content, replace=False)

    def add(self, content: bytes) -> str:
        self.put(key := digest(content), content)
        return key

    def write_manifest(self, name: str, keys: Iterable[str]) -> None:
        """Record that an experiment or a run needs these artifacts."""
        write_whole(self.root / "manifests" / name, "\n".join(keys).encode(), replace=True)


def write_whole(path: Path, content: bytes, *, replace: bool) -> None:
    """Write so that no reader, and no crash, ever leaves part of the file."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if replace:
            draft.replace(path)
        else:
            with suppress(FileExistsError):
                path.hardlink_to(draft)
    except OSError as error:
        raise UnavailableError(f"Cannot write in {path.parent}: {error.strerror}.") from None
    finally:
        with suppress(OSError):
            draft.unlink()
