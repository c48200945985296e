"""Seeding the random generators that an environment may use instead of `self.np_random`."""
# ruff: noqa: NPY002

import random
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import gymnasium as gym
import numpy as np

from conspec_repro.environments.gymnasium.layers import iterate_layers

# NumPy seeds a generator without an explicit seed with 128 bits from the operating system.
MIN_SYSTEM_ENTROPY = 2**96


@contextmanager
def seed_global_generators(seed: int, include_torch: bool = True) -> Iterator[None]:
    """Seed the global generators of `random`, NumPy and torch (CPU) with `seed`, and restore their states on exit."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    try:
        with _seed_torch_generator(seed) if include_torch else nullcontext():
            random.seed(seed)
            np.random.seed(seed)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextmanager
def _seed_torch_generator(seed: int) -> Iterator[None]:
    import torch

    state = torch.get_rng_state()
    torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        torch.set_rng_state(state)


def seed_environment(env: gym.Env, seed: int) -> None:
    """Seed `env.np_random`, in case its `reset` ignores `seed`, and every layer's spaces, for calls of `sample()`."""
    if isinstance(env.np_random, np.random.RandomState):
        env.np_random.seed(seed)
    else:
        env.np_random = np.random.default_rng(seed)
    rng = np.random.default_rng([seed, 1])  # differs from `env.np_random`, which gets the same seed
    spaces = [space for layer in iterate_layers(env) for space in (layer.observation_space, layer.action_space)]
    for space in {id(space): space for space in spaces}.values():
        space.seed(int(rng.integers(2**31)))


def seed_unseeded_generators(env: gym.Env, seed: int) -> None:
    """Seed each attribute of `env`'s layers that `np.random.default_rng()` created without a seed."""
    attributes = (value for layer in iterate_layers(env) for value in vars(layer).values())
    generators = [value.bit_generator for value in attributes if isinstance(value, np.random.Generator)]
    for index, generator in enumerate(generators):
        entropy = getattr(generator.seed_seq, "entropy", None)
        if isinstance(entropy, int) and entropy >= MIN_SYSTEM_ENTROPY:
            generator.state = type(generator)([seed, 2, index]).state
