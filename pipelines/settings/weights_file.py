"""Reading the pretrained network's weights. The shipped file defines the shapes, so that a check needs no kernel."""

import hashlib
import zipfile
from pathlib import Path

import numpy as np

from ..batches import Array

SHIPPED_WEIGHTS_PATH = Path(__file__).parents[1] / "models/pretrained/weights.npz"

_pinned_weights: dict[str, dict[str, Array]] = {}


def pin_weights(path: str) -> None:
    """Read the file now, for every later `read_weights(path)`. A daemon creates stages long after it starts."""
    _pinned_weights[path] = _read_file(path)


def read_weights(path: Path | str | None) -> dict[str, Array]:
    """Read the file at `path`, or the shipped weights. Raise ValueError if it does not hold this network's weights."""
    return _pinned_weights.get(str(path)) or _read_file(path)


def _read_file(path: Path | str | None) -> dict[str, Array]:
    with np.load(SHIPPED_WEIGHTS_PATH) as archive:
        shipped_weights = dict(archive)
    if path is None:
        return shipped_weights
    try:
        with np.load(path) as archive:
            weights = {name: archive[name].astype(np.float32) for name in shipped_weights}
    except OSError as error:
        raise ValueError(f"weights: cannot read {path}: {error.strerror or error}") from None
    except ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile:
        raise ValueError(f"weights: {path} was not written by `tickcast train`") from None
    for name, shipped in shipped_weights.items():
        if weights[name].shape != shipped.shape or not np.isfinite(weights[name]).all():
            raise ValueError(
                f"weights: {name} in {path} must be finite and of shape {shipped.shape}; run `tickcast train` again"
            )
    return weights


def hash_weights(weights: dict[str, Array]) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in weights.values())).hexdigest()
