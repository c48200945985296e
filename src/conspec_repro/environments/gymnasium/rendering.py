"""Creating an environment that renders RGB arrays, also on a machine without a display."""

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import gymnasium as gym

RENDER_MODE = "rgb_array"
HEADLESS_OPENGL_BACKENDS = ("egl", "osmesa")


def make_rendering_env(env_id: str, arguments: dict[str, Any]) -> gym.Env:
    """Return `gym.make(env_id, **arguments)` in RENDER_MODE, which the environment's metadata must list."""
    rendering_arguments: dict[str, Any] = arguments | {"render_mode": RENDER_MODE}
    try:
        env = gym.make(env_id, **rendering_arguments)
    except TypeError:  # the constructor has no such parameter
        env = gym.make(env_id, **arguments)
    if env.unwrapped.render_mode != RENDER_MODE:  # POPGym's constructors accept the argument and ignore it
        env.unwrapped.render_mode = RENDER_MODE
    return env


@contextmanager
def select_headless_backends(uses_mujoco: bool) -> Iterator[None]:
    """Without a display, set the environment variables that make pygame and MuJoCo render offscreen, if unset."""
    variables = {}
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))):
        variables = {name: "dummy" for name in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER") if name not in os.environ}
        if uses_mujoco and "MUJOCO_GL" not in os.environ:
            variables["MUJOCO_GL"] = _find_opengl_backend()
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)


def _find_opengl_backend() -> str:
    for backend in HEADLESS_OPENGL_BACKENDS:
        with suppress(Exception):  # the type depends on which library or driver is missing
            importlib.import_module(f"mujoco.{backend}").GLContext(1, 1).free()
            return backend
    raise RuntimeError("without a display, MuJoCo requires the system library EGL or OSMesa")
