"""The values of the `env=gymnasium` settings that depend on the environment itself."""

import gymnasium as gym
import numpy as np

from conspec_envs.adapter import AgentInterfaceWrapper
from conspec_envs.scaling import are_bounds_tight, compute_vector_transform
from conspec_repro.environments.gymnasium.layers import iterate_layers
from conspec_repro.environments.gymnasium.seeding import seed_environment, seed_unseeded_generators

DEFAULT_MAX_STEPS = 1000
# Environments that truncate their episodes themselves, as MiniGrid and POPGym do, keep the limit in one of these.
STEP_LIMIT_ATTRIBUTES = ("max_steps", "max_episode_steps", "max_episode_length")
SAMPLED_STEPS = 64


def infer_max_steps(env: gym.Env) -> int:
    """Return the larger of DEFAULT_MAX_STEPS and the step limit of `env`."""
    time_limits = [layer for layer in iterate_layers(env) if isinstance(layer, gym.wrappers.TimeLimit)]
    if time_limits:
        return max(DEFAULT_MAX_STEPS, int(min(layer._max_episode_steps for layer in time_limits)))
    limits = [getattr(env.unwrapped, name, None) for name in STEP_LIMIT_ATTRIBUTES]
    return max([DEFAULT_MAX_STEPS, *(int(limit) for limit in limits if isinstance(limit, int | np.integer))])


def needs_vector_scaling(env: AgentInterfaceWrapper) -> bool:
    """Return whether the vectors of `env`, which must not scale them, have extreme bounds and use them.

    Bounds are often far wider than the values, which scaling would then shrink to almost 0. So an environment with
    extreme bounds is run for SAMPLED_STEPS seeded steps.
    """
    if env.format.image_layout != "flat":
        return False
    _, divisors = compute_vector_transform(env.format.vector_space)
    if (divisors == 1).all():
        return False
    seed_unseeded_generators(env, 0)
    seed_environment(env, 0)
    vectors = [env.reset(seed=0)[0]]
    for _ in range(SAMPLED_STEPS):
        vector, _, terminated, truncated, _ = env.step(env.action_space.sample())
        vectors.append(vector)
        if terminated or truncated:
            vectors.append(env.reset()[0])
    return are_bounds_tight(env.format.vector_space, np.array(vectors))
