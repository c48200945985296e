"""Reading an offline dataset from a NumPy archive. docs/baselines.md describes the format."""

import math
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import torch

from conspec_envs.observations import ObservationFormat
from conspec_repro.episodes import Episodes, compute_step_mask
from conspec_repro.errors import UserError, format_suggestion
from conspec_repro.runs.files import convert_read_errors

REQUIRED_ARRAYS = ("observations", "actions", "rewards")
KNOWN_ARRAYS = (*REQUIRED_ARRAYS, "lengths", "success")


def _check_array_sizes(archive: zipfile.ZipFile) -> None:
    """NumPy allocates whatever a header declares, before it reads any data."""
    byte_count = 0
    for name in archive.namelist():
        with archive.open(name) as member:
            is_version_1 = np.lib.format.read_magic(member) == (1, 0)
            read_header = np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
            shape, _, dtype = read_header(member)
        byte_count += math.prod(shape) * dtype.itemsize
    limit = psutil.virtual_memory().total // 2
    if byte_count > limit:
        raise ValueError(f"{byte_count / 2**30:,.0f} GB declared; the limit is half the memory, {limit / 2**30:.0f} GB")


def read_episodes(
    path: Path, space: gym.Space, action_count: int, observation_format: ObservationFormat | None = None
) -> Episodes:
    """Read and validate episodes for the observation `space`, and scale them with `observation_format`."""
    with convert_read_errors(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        _check_array_sizes(zipfile.ZipFile(file))
        arrays = {name: archive[name] for name in archive}

    def require(condition: object, message: str) -> None:
        if not condition:
            raise UserError(f"{path}: {message}")

    for name in arrays:
        require(name in KNOWN_ARRAYS, f"unknown array {name}.{format_suggestion(name, KNOWN_ARRAYS)}")
        require(arrays[name].dtype.kind in "biuf", f"{name} must have a numeric dtype.")
    for name in REQUIRED_ARRAYS:
        require(name in arrays, f"{name} is missing.")
    observations, actions, rewards = (arrays[name] for name in REQUIRED_ARRAYS)
    require(actions.ndim == 2 and actions.size, f"actions must be (episodes, steps), got {actions.shape}.")
    episode_count, step_count = actions.shape
    lengths = arrays.get("lengths", np.full(episode_count, step_count))
    success = arrays.get("success", np.zeros(episode_count))
    require(rewards.shape == actions.shape, f"rewards must be {actions.shape} like actions, got {rewards.shape}.")
    shapes = [(episode_count, length, *(space.shape or ())) for length in (step_count, step_count + 1)]
    require(observations.shape in shapes, f"observations must be {shapes[0]}, got {observations.shape}.")
    require(
        space.dtype != np.uint8 or observations.dtype == np.uint8,  # pixels in 0..1 would become black
        f"observations must be {space.dtype} like the environment's, got {observations.dtype}.",
    )
    require(lengths.shape == success.shape == (episode_count,), f"lengths and success must be ({episode_count},).")
    require(np.isin(lengths, np.arange(1, step_count + 1)).all(), f"lengths must be integers from 1 to {step_count}.")

    length_tensor = torch.from_numpy(lengths.astype(np.int64))
    frames = np.zeros((step_count + 1, episode_count, *observations.shape[2:]), space.dtype)
    frames[: observations.shape[1]] = observations.swapaxes(0, 1)
    is_padding = ~compute_step_mask(length_tensor + 1, step_count + 1).numpy()
    frames[is_padding] = 0
    if observation_format:
        frames = observation_format.scale_by_bounds(frames).astype(space.dtype, copy=False)
        frames[is_padding] = 0
    actions, rewards = (np.where(is_padding[1:], 0, array.T) for array in (actions, rewards))
    require(np.isin(actions, np.arange(action_count)).all(), f"actions must be integers below {action_count}.")
    require(np.isfinite(rewards).all() and np.isfinite(frames).all(), "rewards and observations must be finite.")
    return Episodes(
        observations=torch.from_numpy(frames),
        actions=torch.from_numpy(actions.astype(np.int64)),
        rewards=torch.from_numpy(rewards.astype(np.float32)),
        lengths=length_tensor,
        terminated=torch.ones(episode_count, dtype=torch.bool),
        success=torch.from_numpy(success.astype(bool)) if "success" in arrays else None,
    )
