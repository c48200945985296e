"""An environment as a stack of wrappers over a base environment."""

from collections.abc import Iterator

import gymnasium as gym


def iterate_layers(env: gym.Env) -> Iterator[gym.Env]:
    """Yield `env`'s wrappers, outermost first, and then its base environment."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
    yield env
