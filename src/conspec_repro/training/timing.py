"""Timing updates, for estimates and benchmarks."""

import itertools
import time
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import VectorWrapper

from conspec_repro.episodes import Episodes
from conspec_repro.interfaces import BufferPrefill
from conspec_repro.training.builder import build_trainer
from conspec_repro.training.collectors import collect_episodes
from conspec_repro.training.settings import RunSettings
from conspec_repro.training.trainer import Trainer


class UpdateSeconds(NamedTuple):
    collection: float  # the cost of an update that skips the policy update
    shaping: float
    learning: float  # the backbone's update, including auxiliary objectives
    total: float


class ForcedSuccessWrapper(VectorWrapper):
    """Makes the first two episodes of each batch succeed, so that no component skips its update."""

    def step(self, actions: Any) -> Any:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        if np.count_nonzero(ended := terminated | truncated):
            is_forced = ended & (np.arange(self.num_envs) < 2)
            rewards = rewards + 10 * is_forced
            for name, increment in (("is_success", is_forced), ("score", 10_000 * is_forced)):
                if name in info:
                    info[name] = info[name] + increment
        return observations, rewards, terminated, truncated, info


def time_update(settings: RunSettings, repeat_count: int, warmup_count: int = 1, frozen: bool = False) -> UpdateSeconds:
    """Return the median times of `repeat_count` updates. With `frozen`, all prototypes are frozen first."""
    trainer = build_trainer(settings)
    trainer.envs = ForcedSuccessWrapper(trainer.envs)
    rows = []
    with closing(trainer.envs):
        fill_buffers(trainer, frozen)
        for _ in range(warmup_count + repeat_count):
            start = time.perf_counter()
            trainer.update()
            total = time.perf_counter() - start
            rows.append((total - sum(trainer.phase_seconds), *trainer.phase_seconds, total))
    return UpdateSeconds(*np.median(rows[warmup_count:], axis=0).tolist())


def fill_buffers(trainer: Trainer, frozen: bool = False) -> None:
    """Fill the buffers of the trainer's shapers with arbitrary episodes."""
    seeds = itertools.count()

    def collect_batch() -> Episodes:
        return collect_episodes(trainer.envs, trainer.backbone.actor(trainer.envs.num_envs), next(seeds))

    for shaper in trainer.shapers.values():
        if isinstance(shaper, BufferPrefill):
            shaper.prefill_buffers(collect_batch, frozen)
