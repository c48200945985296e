"""The state that an environment's layers carry from one episode to the next, such as running statistics."""

import hashlib
import math
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from conspec_envs.adapter import AgentInterfaceWrapper
from conspec_envs.outputs import DetachOutputs, ValidateOutputs
from conspec_repro.environments.gymnasium.layers import iterate_layers
from conspec_repro.environments.gymnasium.seeding import seed_global_generators
from conspec_repro.environments.gymnasium.serialisation import (
    Encoded,
    Encoder,
    MissingObjectError,
    UnserialisableError,
    decode,
    has_state_methods,
)
from conspec_repro.errors import UserError

LayerState = dict[str, Encoded]  # by attribute name

BASE_ENVIRONMENT = "base"  # the key of the innermost layer. A wrapper's key is its class name and a count.
STATE_DICT = "state_dict()"  # the only key in the state of a layer that defines `state_dict`
IN_PLACE = "in_place"  # tags a value that was mutated and not replaced, and so may have views or other references
MISSING = object()
MAX_BASE_ATTRIBUTE_BYTES = 2**20  # larger attributes are datasets or simulators
# Every batch starts with a seeded reset, which sets these and all the state of these wrappers.
IGNORED_ATTRIBUTES = ("_np_random", "_np_random_seed", "_cached_spec")
IGNORED_WRAPPERS = (
    AgentInterfaceWrapper,
    DetachOutputs,
    ValidateOutputs,
    gym.wrappers.TimeLimit,
    gym.wrappers.OrderEnforcing,
    gym.wrappers.PassiveEnvChecker,
    gym.wrappers.RecordEpisodeStatistics,
    gym.wrappers.RecordVideo,
)


class EnvironmentState:
    """Saves and restores the attributes that have changed since `env` was constructed.

    Unchanged attributes are configuration, which an evaluation or a run with `init_from` may set differently.
    """

    def __init__(self, env: gym.Env) -> None:
        self._env = env
        self._layers: dict[str, gym.Env] = {BASE_ENVIRONMENT: env.unwrapped}
        class_counts: Counter[str] = Counter()
        for layer in iterate_layers(env):
            if isinstance(layer, gym.Wrapper) and type(layer) not in IGNORED_WRAPPERS:
                class_name = type(layer).__name__
                self._layers[f"{class_name}.{class_counts[class_name]}"] = layer
                class_counts[class_name] += 1
        self._initial_attributes = {
            key: {name: (value, _compute_digest(encoded)) for name, value, encoded in _encode_attributes(layer)}
            for key, layer in self._layers.items()
        }

    def save(self) -> dict[str, LayerState]:
        """Return the state of each layer that has any."""
        states = {key: self._save_layer(key) for key in self._layers}
        return {key: state for key, state in states.items() if state}

    def load(self, states: dict[str, LayerState], restore_generators: bool = True) -> None:
        """Restore the layers that both `states` and this environment have. See `decode` for `restore_generators`."""
        if not self._load_layers(states, restore_generators) and restore_generators:
            with seed_global_generators(0):  # a layer may create its objects on first use
                self._env.reset(seed=0)
                self._env.step(np.zeros(self._env.action_space.shape or (), self._env.action_space.dtype))
            self._load_layers(states, restore_generators)

    def stop_updating_statistics(self, states: dict[str, LayerState]) -> None:
        """Set `update_running_mean=False`, Gymnasium's switch for evaluation, on the layers that `states` covers."""
        for key, layer in self._layers.items():
            if key in states and hasattr(layer, "update_running_mean"):
                layer.update_running_mean = False

    def _save_layer(self, key: str) -> LayerState:
        layer: Any = self._layers[key]
        if has_state_methods(layer):
            try:
                return {STATE_DICT: Encoder(allow_objects=False, max_bytes=math.inf).encode(layer.state_dict())}
            except UnserialisableError as error:
                raise UserError(f"Cannot save {type(layer).__name__}.state_dict(): {error}.") from error
        state: LayerState = {}
        for name, value, encoded in _encode_attributes(layer):
            initial_value, initial_digest = self._initial_attributes[key].get(name, (MISSING, None))
            if encoded is None:
                # A partial copy of a simulator could be inconsistent, such as `is_started=True` without its process.
                if key == BASE_ENVIRONMENT and value is not initial_value:
                    return {}
            elif _compute_digest(encoded) != initial_digest:
                state[name] = (IN_PLACE, encoded) if value is initial_value else encoded
        return state

    def _load_layers(self, states: dict[str, LayerState], restore_generators: bool) -> bool:
        """Return whether every attribute could be restored."""
        is_complete = True
        for key, layer in self._layers.items():
            for name, encoded in states.get(key, {}).items():
                try:
                    _load_attribute(layer, name, encoded, restore_generators)
                except MissingObjectError:
                    is_complete = False
        return is_complete


def _encode_attributes(layer: gym.Env) -> Iterator[tuple[str, Any, Encoded | None]]:
    """Yield each attribute's name, value and encoding, which is None if the value is unserialisable."""
    is_wrapper = isinstance(layer, gym.Wrapper)
    max_bytes = math.inf if is_wrapper else MAX_BASE_ATTRIBUTE_BYTES
    for name, value in vars(layer).items():
        if name not in IGNORED_ATTRIBUTES:
            try:
                yield name, value, Encoder(allow_objects=is_wrapper, max_bytes=max_bytes).encode(value)
            except UnserialisableError:
                yield name, value, None


def _compute_digest(encoded: Encoded | None) -> bytes:
    return hashlib.sha256(repr(encoded).encode()).digest()


def _load_attribute(layer: Any, name: str, encoded: Encoded, restore_generators: bool) -> None:
    if name == STATE_DICT:
        if has_state_methods(layer):
            layer.load_state_dict(decode(encoded))
        return
    is_in_place = encoded[0] == IN_PLACE
    current = vars(layer).get(name)
    value = decode(encoded[1] if is_in_place else encoded, current, restore_generators)
    if not is_in_place or value is current or type(value) is not type(current):
        vars(layer)[name] = value
    elif isinstance(current, np.ndarray | torch.Tensor) and current.shape == value.shape:
        current[...] = value
    elif isinstance(current, list | deque):
        current.clear()
        current.extend(value)
    elif isinstance(current, dict | set):
        current.clear()
        current.update(value)
    else:
        vars(layer)[name] = value
