"""`checkpoint.pt`: the complete training state, as tensors and plain values."""

import copy
import io
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from conspec_repro.errors import UserError
from conspec_repro.runs.directory import FORMAT_VERSION, check_format
from conspec_repro.runs.files import is_archive_intact, write_atomically

# `weights_only=True` rejects NumPy's types, so each is stored as (NUMPY_TAG, is_scalar, .npy bytes as Latin-1).
NUMPY_TAG = "conspec_repro.numpy"
PLAIN_TYPES = (type(None), bool, int, float, str, torch.Tensor, torch.dtype)
CONTAINER_TYPES = (dict, list, tuple, set)


def save_checkpoint(path: Path, state: dict[str, Any]) -> None:
    content = io.BytesIO()
    torch.save({"format": FORMAT_VERSION} | encode_state(state), content)
    write_atomically(path, content.getvalue())


def load_checkpoint(path: Path) -> dict[str, Any]:
    corruption_error = UserError(f"Cannot read {path}: it is damaged, or is not a checkpoint.")
    if path.exists() and not is_archive_intact(path, verify_checksums=True):  # torch does not verify them
        raise corruption_error
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except FileNotFoundError:
        raise UserError(f"{path} does not exist: it was deleted, or the run has saved nothing yet.") from None
    except (OSError, RuntimeError, ValueError, EOFError, pickle.PickleError) as error:
        raise corruption_error from error
    if not (isinstance(checkpoint, dict) and {"format", "totals", "rngs", "learners"} <= checkpoint.keys()):
        raise corruption_error
    check_format(checkpoint["format"], path)
    return _decode_state(checkpoint)


def encode_state(value: Any, key_path: str = "state") -> Any:
    """Return `value` in types that load with `weights_only=True`, or raise `UserError` with the failing key's path."""
    if type(value) in PLAIN_TYPES:
        return value
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        np.save(content := io.BytesIO(), value)
        return NUMPY_TAG, isinstance(value, np.generic), content.getvalue().decode("latin1")
    if type(value) not in CONTAINER_TYPES and not _is_loadable(_remove_items(value)):
        raise UserError(
            f"Cannot save {key_path}: checkpoints do not support the type {type(value).__name__}. In state_dict, "
            "convert it to tensors, NumPy arrays, numbers, strings, or dicts, lists, tuples and sets of those."
        )
    return _map_items(value, lambda item, key: encode_state(item, f"{key_path}[{key!r}]"))


def _decode_state(value: Any) -> Any:
    if type(value) is tuple and len(value) == 3 and isinstance(value[0], str) and value[0] == NUMPY_TAG:
        array = np.load(io.BytesIO(value[2].encode("latin1")))
        return array[()] if value[1] else array
    return _map_items(value, lambda item, _: _decode_state(item))


def _map_items(value: Any, function: Callable[[Any, Any], Any]) -> Any:
    """Return a copy of a container with `function(item, key)` applied to its items and keys, or else `value`."""
    if isinstance(value, dict):
        mapped = _remove_items(value)
        for key, item in value.items():
            mapped[function(key, key)] = function(item, key)
        return mapped
    if type(value) in CONTAINER_TYPES:
        return type(value)(function(item, index) for index, item in enumerate(value))
    return value


def _remove_items(value: Any) -> Any:
    """Return an empty copy of a dict, with its type and attributes: a module's state has `_metadata`."""
    if isinstance(value, dict):
        value = copy.copy(value)
        value.clear()
    return value


def _is_loadable(value: Any) -> bool:
    try:
        torch.save(value, content := io.BytesIO())
        torch.load(io.BytesIO(content.getvalue()), weights_only=True)
    except (pickle.PickleError, AttributeError, TypeError):
        return False
    return True
