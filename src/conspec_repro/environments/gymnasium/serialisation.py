"""Converting attribute values to and from nested tuples that `torch.load(weights_only=True)` accepts.

Decoding constructs no class that the data names: objects are restored in place, into existing instances.
"""

import enum
import io
import random
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
import torch

Encoded = tuple[str, Any]  # a type tag and its payload

MAX_DEPTH = 12
SEQUENCES: dict[str, type] = {cls.__name__: cls for cls in (list, tuple, set, frozenset, deque)}
MAPPINGS: dict[str, type] = {cls.__name__: cls for cls in (dict, OrderedDict, defaultdict, Counter)}
EXCLUDED_TYPES = (gym.Env, gym.Space, gym.envs.registration.EnvSpec, type, enum.Enum)


class UnserialisableError(TypeError):
    """The value has an unsupported type or exceeds a limit."""


class MissingObjectError(LookupError):
    """There is no instance to restore an encoded object into."""


class Encoder:
    """Encodes values until `max_bytes` are used up. With `allow_objects=False`, class instances are unserialisable."""

    def __init__(self, allow_objects: bool, max_bytes: float) -> None:
        self._allow_objects = allow_objects
        self._remaining_bytes = max_bytes
        self._ancestor_ids: set[int] = set()

    def encode(self, value: Any) -> Encoded:
        """Return an immutable copy of `value`. Raises UnserialisableError."""
        self._remaining_bytes -= value.nbytes if isinstance(value, np.ndarray | torch.Tensor) else 64
        if self._remaining_bytes < 0 or id(value) in self._ancestor_ids or len(self._ancestor_ids) > MAX_DEPTH:
            raise UnserialisableError("the value is too large, or refers to itself")
        self._ancestor_ids.add(id(value))
        try:
            return self._encode_by_type(value)
        finally:
            self._ancestor_ids.remove(id(value))

    def _encode_by_type(self, value: Any) -> Encoded:
        if value is None or type(value) in (bool, int, float, str):
            return "literal", value
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            return "array" if isinstance(value, np.ndarray) else "scalar", _save_array(value)
        if isinstance(value, torch.Tensor):
            return "tensor", _save_array(value.numpy(force=True))
        if type(value) in SEQUENCES.values():
            items = tuple(map(self.encode, value))
            return type(value).__name__, (items, getattr(value, "maxlen", None))
        if type(value) in MAPPINGS.values():
            return type(value).__name__, tuple((self.encode(key), self.encode(item)) for key, item in value.items())
        if isinstance(value, np.random.Generator):
            return "generator", self.encode(value.bit_generator.state)
        if isinstance(value, np.random.RandomState):
            return "random_state", self.encode(value.get_state(legacy=False))
        if type(value) is random.Random:
            return "random", value.getstate()
        if self._allow_objects and has_state_methods(value):
            return "state_dict", self.encode(value.state_dict())
        if self._allow_objects and _is_data_object(value):
            return "object", tuple(self._encode_attributes(value))
        raise UnserialisableError(f"values of type {type(value).__name__} cannot be saved")

    def _encode_attributes(self, instance: Any) -> Iterator[tuple[str, Encoded]]:
        for name, value in vars(instance).items():
            with suppress(UnserialisableError):
                yield name, self.encode(value)


def has_state_methods(value: Any) -> bool:
    """Return whether `value`'s class defines `state_dict` and `load_state_dict`."""
    return hasattr(type(value), "state_dict") and hasattr(type(value), "load_state_dict")


def decode(encoded: Encoded, current: Any = None, restore_generators: bool = True) -> Any:
    """Invert `Encoder.encode`. Raises MissingObjectError.

    Objects in `current`, the value being replaced, are updated in place, as are generators if `restore_generators`.
    """
    tag, payload = encoded
    if tag == "literal":
        return payload
    if tag in ("array", "scalar", "tensor"):
        array = np.load(io.BytesIO(payload), allow_pickle=False)
        if tag == "tensor":
            return torch.from_numpy(array).to(current.device if isinstance(current, torch.Tensor) else "cpu")
        return array[()] if tag == "scalar" else array
    if tag in SEQUENCES:
        items, max_length = payload
        current_items = dict(enumerate(current)) if isinstance(current, list | tuple | deque) else {}
        values = [decode(item, current_items.get(index), restore_generators) for index, item in enumerate(items)]
        return deque(values, max_length) if tag == "deque" else SEQUENCES[tag](values)
    if tag in MAPPINGS:
        return _decode_mapping(tag, payload, current, restore_generators)
    if tag in ("generator", "random_state", "random"):
        return _decode_generator(tag, payload, current) if restore_generators or current is None else current
    if tag == "state_dict" and has_state_methods(current):
        current.load_state_dict(decode(payload))
        return current
    if tag == "object" and _is_data_object(current):
        for name, item in payload:
            vars(current)[name] = decode(item, vars(current).get(name), restore_generators)
        return current
    raise MissingObjectError(f"cannot restore an object into {type(current).__name__}")


def _is_data_object(value: Any) -> bool:
    """The standard library's objects, such as functions, files and loggers, contain no state of an environment."""
    package = type(value).__module__.partition(".")[0]
    is_standard = package in sys.stdlib_module_names and not isinstance(value, SimpleNamespace)
    return hasattr(value, "__dict__") and not is_standard and not isinstance(value, EXCLUDED_TYPES)


def _save_array(array: np.ndarray | np.generic) -> bytes:
    content = io.BytesIO()
    np.save(content, array, allow_pickle=False)
    return content.getvalue()


def _decode_mapping(tag: str, items: Any, current: Any, restore_generators: bool) -> Any:
    mapping = MAPPINGS[tag]()
    if tag == "defaultdict":
        if not isinstance(current, defaultdict):
            raise MissingObjectError("cannot restore a defaultdict without its default_factory")
        mapping.default_factory = current.default_factory
    for encoded_key, item in items:
        key = decode(encoded_key)
        has_item = isinstance(current, defaultdict) or (isinstance(current, dict) and key in current)
        mapping[key] = decode(item, current[key] if has_item else None, restore_generators)
    return mapping


def _decode_generator(tag: str, state: Any, current: Any) -> Any:
    if tag == "generator":
        generator = current if isinstance(current, np.random.Generator) else np.random.default_rng()
        generator.bit_generator.state = decode(state)
        return generator
    if tag == "random_state":
        random_state = current if isinstance(current, np.random.RandomState) else np.random.RandomState()
        random_state.set_state(decode(state))
        return random_state
    python_generator = current if isinstance(current, random.Random) else random.Random()
    python_generator.setstate(state)
    return python_generator
