"""Episodes for an offline backbone: collected in the run's environment, or read from a file."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import torch
from gymnasium.vector import VectorEnv

from conspec_repro.components import EnvironmentSettings
from conspec_repro.episodes import Episodes
from conspec_repro.interfaces import Actor, StatefulVectorEnv
from conspec_repro.runs.references import check_unchanged, create_file_reference
from conspec_repro.schema import Reference
from conspec_repro.training.collectors import collect_episodes
from conspec_repro.training.episode_files import read_episodes
from conspec_repro.training.trainer import Trainer


@dataclass(frozen=True)
class RunEpisodeSource:
    """The `EpisodeSource` of one run. `load_teacher` loads the trained run that a reference names."""

    env_settings: EnvironmentSettings
    envs: VectorEnv
    action_count: int
    load_teacher: Callable[[Reference], Trainer]

    def load_episodes(self, reference: Reference, episode_count: int, rng: np.random.Generator) -> Episodes:
        if reference.location.suffix == ".npz":
            check_unchanged(reference, create_file_reference(reference.location))
            observation_format = self.envs.observation_format if isinstance(self.envs, StatefulVectorEnv) else None
            space = self.envs.single_observation_space
            return read_episodes(reference.location, space, self.action_count, observation_format)
        teacher = self.load_teacher(reference)
        teacher.reseed_actions(rng)
        return self.collect_episodes(teacher.backbone.actor, episode_count, rng, teacher.envs)

    def collect_episodes(
        self,
        create_actor: Callable[[int], Actor],
        episode_count: int,
        rng: np.random.Generator,
        actor_envs: VectorEnv | None = None,
    ) -> Episodes:
        """Collect without using or changing the run's wrapper state. `actor_envs` has a trained actor's state."""
        if not isinstance(self.envs, StatefulVectorEnv):
            return _collect_batches(self.envs, create_actor, episode_count, rng)
        with closing(self.envs.build_new_instance()) as new_envs:
            if isinstance(actor_envs, StatefulVectorEnv):
                new_envs.load_wrapper_state(actor_envs.state_dict(), frozen=True)
            return _collect_batches(new_envs, create_actor, episode_count, rng)


def _collect_batches(
    envs: VectorEnv, create_actor: Callable[[int], Actor], episode_count: int, rng: np.random.Generator
) -> Episodes:
    seeds = rng.integers(2**31, size=-(-episode_count // envs.num_envs)).tolist()
    batches = [collect_episodes(envs, _drop_recordings(create_actor(envs.num_envs)), seed) for seed in seeds]
    batches[-1] = batches[-1].select(torch.arange(episode_count - envs.num_envs * (len(batches) - 1)))
    if batches[-1].success is not None:  # the environment's first success flag may come in any batch
        failures = torch.zeros(envs.num_envs, dtype=torch.bool)
        batches = [replace(batch, success=failures) if batch.success is None else batch for batch in batches]
    return Episodes.concatenate(batches)


def _drop_recordings(actor: Actor) -> Actor:
    return lambda observations, rewards: (actor(observations, rewards)[0], {})
