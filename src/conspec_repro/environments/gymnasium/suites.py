"""The task suites whose ids need no module prefix. Each suite's module has the same name as its extra."""

import math

import gymnasium as gym

from conspec_envs.adapter import AgentInterfaceWrapper

SUITES_BY_PREFIX = {"MiniGrid": "minigrid", "BabyAI": "minigrid", "popgym": "popgym"}
MAX_MINIGRID_SYMBOL = 10


def find_suite(env_id: str) -> str | None:
    """Return the module of the suite that `env_id` belongs to, or None. The module need not be installed."""
    module_name, _, registered_id = env_id.rpartition(":")
    if module_name:
        return module_name if module_name in SUITES_BY_PREFIX.values() else None
    name = registered_id.partition("-")[0]
    if any(spec.name == name and "gymnasium.envs.mujoco" in str(spec.entry_point) for spec in gym.registry.values()):
        return "mujoco"
    return SUITES_BY_PREFIX.get(name)


def infer_suite_pixel_scale(env_id: str, env: AgentInterfaceWrapper) -> int | None:
    """Return a factor for MiniGrid's symbolic images, whose declared bound is 255, or None for any other images.

    `env` must not scale its images. An id with a module prefix gets no suite-specific default.
    """
    if SUITES_BY_PREFIX.get(env_id.partition("-")[0]) != "minigrid":
        return None
    observation, _ = env.reset(seed=0)
    if observation.ndim == 1:
        observation = (255 * observation[: sum(map(math.prod, env.format.image_shapes))]).round()
    is_symbolic = observation.size and observation.max() <= MAX_MINIGRID_SYMBOL
    return 255 // MAX_MINIGRID_SYMBOL if is_symbolic else None
