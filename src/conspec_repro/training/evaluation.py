"""Loading a checkpoint and collecting episodes without training."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv

from conspec_repro.episodes import Episodes
from conspec_repro.errors import UserError
from conspec_repro.interfaces import StatefulVectorEnv
from conspec_repro.training.builder import build_trainer
from conspec_repro.training.checkpoints import load_checkpoint
from conspec_repro.training.collectors import collect_episodes
from conspec_repro.training.settings import RunSettings
from conspec_repro.training.trainer import Trainer

MAX_BATCH_SIZE = 256  # for environments with `supports_large_batches`


def load_trainer(settings: RunSettings, checkpoint_path: Path) -> Trainer:
    trainer = build_trainer(settings)
    try:
        trainer.load_state_dict(load_checkpoint(checkpoint_path))
    except RuntimeError as error:
        raise UserError(f"{checkpoint_path} was trained on different observation or action spaces.") from error
    finally:
        trainer.envs.close()  # `collect_evaluation_episodes` builds new ones
    return trainer


def collect_evaluation_episodes(
    trainer: Trainer, settings: RunSettings, episode_count: int, seed: int
) -> Iterator[Episodes]:
    """Yield `episode_count` episodes of `settings.env` in batches. Actions are sampled, as in training."""
    batch_size = _choose_batch_size(settings, episode_count)
    with closing(settings.env.build_vector_env(batch_size, settings.threads)) as envs:
        rng = _prepare_evaluation(trainer, envs, seed)
        for start in range(0, episode_count, batch_size):
            episodes = collect_episodes(envs, trainer.backbone.actor(batch_size), int(rng.integers(2**31)))
            yield episodes.select(torch.arange(min(batch_size, episode_count - start)))


def replay_first_episode(
    trainer: Trainer, settings: RunSettings, episode_count: int, seed: int, on_step: Callable[[int, VectorEnv], None]
) -> Episodes | None:
    """Repeat the first episode of `collect_evaluation_episodes` in an environment that renders, if there is one.

    `on_step` receives the step index and the environments at every observation. The whole first batch is repeated,
    because its copies share the global random generators.
    """
    batch_size = _choose_batch_size(settings, episode_count)
    with settings.env.open_rendering_vector_env(batch_size) as envs:
        if envs is None:
            return None
        rng = _prepare_evaluation(trainer, envs, seed)
        actor = trainer.backbone.actor(batch_size)
        steps = itertools.count()

        def select_actions(observations: np.ndarray, rewards: np.ndarray) -> Any:
            on_step(next(steps), envs)
            return actor(observations, rewards)

        return collect_episodes(envs, select_actions, int(rng.integers(2**31))).select(torch.tensor([0]))


def _choose_batch_size(settings: RunSettings, episode_count: int) -> int:
    return min(episode_count, MAX_BATCH_SIZE if settings.env.supports_large_batches else settings.batch_size)


def _prepare_evaluation(trainer: Trainer, envs: VectorEnv, seed: int) -> np.random.Generator:
    """Seed the actions, and restore the trained wrappers in `envs`. Return the generator of the batches' seeds."""
    rng = np.random.default_rng(seed)  # training draws only from this stream's children
    trainer.reseed_actions(rng)
    if isinstance(envs, StatefulVectorEnv) and isinstance(trainer.envs, StatefulVectorEnv):
        envs.reports_success |= trainer.envs.reports_success
        envs.load_wrapper_state(trainer.envs.state_dict(), frozen=True)
    return rng
