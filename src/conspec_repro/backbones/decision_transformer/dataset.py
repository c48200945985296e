"""The fixed episodes that Decision Transformer learns from."""

import itertools
from functools import cached_property, partial

import numpy as np
import torch

from conspec_repro.backbones.decision_transformer.settings import DecisionTransformerSettings
from conspec_repro.episodes import Episodes
from conspec_repro.errors import UserError
from conspec_repro.interfaces import Actor, EpisodeSource
from conspec_repro.networks.distributions import sample_actions
from conspec_repro.schema import Reference


class OfflineDataset:
    """Collects or loads its episodes deterministically on first use, so evaluating a run needs no data."""

    def __init__(self, settings: DecisionTransformerSettings, source: EpisodeSource, rng: np.random.Generator) -> None:
        self.settings = settings
        self.source = source
        self.rng = rng
        (self._collection_rng,) = rng.spawn(1)

    @cached_property
    def episodes(self) -> Episodes:
        """All episodes, including the failures that `data=successes` never samples."""
        data, episode_count, rng = self.settings.data, self.settings.episodes, self._collection_rng
        if isinstance(data, Reference):
            return self.source.load_episodes(data, episode_count, rng)
        allowed_actions = np.ones((1, self.source.action_count), bool)
        if data == "constrained":
            allowed_actions = self.source.env_settings.compute_route_actions()
        create_actor = partial(create_random_actor, allowed_actions=allowed_actions, rng=rng)
        return self.source.collect_episodes(create_actor, episode_count, rng)

    def sample_episodes(self) -> Episodes:
        episodes = self.episodes
        indices = np.arange(len(episodes))
        if self.settings.data == "successes":
            if episodes.success is None or not episodes.success.any():
                raise UserError(
                    f"backbone.data=successes: none of {len(episodes):,} random episodes was reported as a success. "
                    "Increase backbone.episodes."
                )
            indices = indices[episodes.success.numpy()]
        return episodes.select(torch.from_numpy(self.rng.permutation(indices)[: self.settings.episodes_per_update]))


def create_random_actor(batch_size: int, allowed_actions: np.ndarray, rng: np.random.Generator) -> Actor:
    """Return a policy that is uniform over `allowed_actions` (steps, A), whose last row applies to later steps."""
    logits = np.where(allowed_actions, 0, -np.inf)
    rows = itertools.chain(logits, itertools.repeat(logits[-1]))
    return lambda observations, rewards: (sample_actions(np.tile(next(rows), (batch_size, 1)), rng), {})
