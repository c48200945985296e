"""Collection of one batch of complete episodes."""

from contextlib import nullcontext

import numpy as np
import torch
from gymnasium.vector import AutoresetMode, VectorEnv
from torch import Tensor

from conspec_envs.errors import SimulatorError
from conspec_repro.episodes import Episodes, compute_step_mask
from conspec_repro.errors import UserError
from conspec_repro.interfaces import Actor, StatefulVectorEnv


def collect_episodes(envs: VectorEnv, actor: Actor, seed: int) -> Episodes:
    """Collect one episode from each of `envs`, reset with `seed`. Steps after an episode's end are discarded."""
    try:
        with envs.enter_batch(seed) if isinstance(envs, StatefulVectorEnv) else nullcontext():
            return _run_episodes(envs, actor, seed)
    except SimulatorError as error:
        raise UserError(str(error)) from error


def _run_episodes(envs: VectorEnv, actor: Actor, seed: int) -> Episodes:
    if envs.metadata.get("autoreset_mode") != AutoresetMode.NEXT_STEP:
        raise ValueError("autoreset_mode must be NEXT_STEP, so that each episode's final observation is returned")
    lengths, terminated = np.zeros(envs.num_envs, np.int64), np.zeros(envs.num_envs, bool)
    success = None
    observations, actions, rewards, records = [envs.reset(seed=seed)[0].copy()], [], [np.zeros(envs.num_envs)], []
    scores, is_running = [], True
    with torch.inference_mode():
        while is_running:
            action, record = actor(observations[-1], rewards[-1])
            observation, reward, terminations, truncations, info = envs.step(action)
            observations.append(observation.copy())
            actions.append(action)
            rewards.append(reward.copy())
            records.append(record)
            if "score" in info:
                scores.append(info["score"].copy())
            if np.count_nonzero(ended := terminations | truncations):
                ended &= lengths == 0
                lengths[ended], terminated[ended] = len(actions), terminations[ended]
                if "is_success" in info:
                    success = np.where(ended, info["is_success"], False if success is None else success)
                is_running = not lengths.all()
        records.append(actor(observations[-1], rewards[-1])[1])  # for bootstrapping truncated episodes

    def stack_steps(steps: list[np.ndarray], valid_counts: np.ndarray) -> Tensor:
        stacked = np.array(steps)
        if valid_counts.min() < len(steps):
            stacked[~compute_step_mask(torch.from_numpy(valid_counts), len(steps)).numpy()] = 0
        return torch.from_numpy(stacked)

    return Episodes(
        observations=stack_steps(observations, lengths + 1),
        actions=stack_steps(actions, lengths),
        rewards=stack_steps(rewards[1:], lengths).float(),
        lengths=torch.from_numpy(lengths),
        terminated=torch.from_numpy(terminated),
        success=None if success is None else torch.from_numpy(success.astype(bool)),
        scores=stack_steps(scores, lengths).float() if scores else None,
        recorded={name: stack_steps([record[name] for record in records], lengths + 1) for name in records[0]},
    )
