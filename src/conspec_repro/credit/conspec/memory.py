"""Sections 2.2 and 2.4: FIFO buffers of successes and failures, which each prototype can freeze."""

import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from conspec_repro.networks.deduplication import RowSet, deduplicate_indices

SPARE_CAPACITY = 1.125  # of the set of observations, so that it is not compacted after every batch


class Buffers(NamedTuple):
    """The episode IDs in a success buffer and a failure buffer, oldest first."""

    successes: tuple[int, ...] = ()
    failures: tuple[int, ...] = ()


class EpisodeBuffer:
    """Stores each unique observation once, however many episodes and prototypes' buffers refer to it."""

    def __init__(self, prototypes: int, buffer_size: int) -> None:
        self.buffer_size = buffer_size
        self.live = Buffers()
        self.frozen: list[Buffers | None] = [None] * prototypes
        self.episode_count = 0
        self._observations: RowSet | None = None
        self._rows: dict[int, np.ndarray] = {}  # of each stored episode and of the latest batch, by episode ID
        self._compressed: dict[int, dict[str, Any]] = {}

    @property
    def is_full(self) -> bool:
        return len(self.live.successes) == self.buffer_size

    @property
    def stored_ids(self) -> list[int]:
        """The IDs of the episodes in any buffer, in ascending order."""
        return list_episode_ids([self.live, *filter(None, self.frozen)])

    def get_observations(self, episode_id: int) -> Tensor:
        """Return the observations (length, ...) of a stored episode."""
        assert self._observations is not None
        return self._observations.get_rows(self._rows[episode_id])

    def gather_episodes(self, episode_ids: list[int]) -> tuple[Tensor, np.ndarray, list[int]]:
        """Return the unique observations (N, ...) of the episodes, their steps' indices into those, and their lengths.

        The episodes are stored or in the latest batch. The result does not depend on the history of the buffers.
        """
        assert self._observations is not None
        episodes = [self._rows[key] for key in episode_ids]
        rows, index = deduplicate_indices(np.concatenate(episodes), self._observations.count)
        return self._observations.get_rows(rows), index, list(map(len, episodes))

    def add(self, batch: list[Tensor], successes: list[int], failures: list[int]) -> range:
        """Store the episodes of `batch` at the indices `successes` and `failures`. Return an ID for every episode."""
        episode_ids = range(self.episode_count, self.episode_count + len(batch))
        self.episode_count += len(batch)
        success_ids = (*self.live.successes, *(episode_ids[index] for index in successes))
        failure_ids = (*self.live.failures, *(episode_ids[index] for index in failures))
        self.live = Buffers(success_ids[-self.buffer_size :], failure_ids[-self.buffer_size :])
        self._rows = {key: self._rows[key] for key in self.stored_ids if key not in episode_ids}
        self._insert_episodes(episode_ids, batch)
        return episode_ids

    def clear_episodes(self) -> None:
        """Remove all episodes. Frozen prototypes stay frozen, with empty buffers."""
        self._observations, self._rows, self.live = None, {}, Buffers()
        self.frozen = [buffers and Buffers() for buffers in self.frozen]

    def discard_successes(self) -> None:
        """Empty the success buffer, and unfreeze the prototypes, whose buffers contain the same successes."""
        self.live = Buffers(failures=self.live.failures)
        self.frozen = [None] * len(self.frozen)

    def freeze(self, prototype: int) -> None:
        self.frozen[prototype] = self.frozen[prototype] or self.live

    def sample_buffers(self, sample_size: int | None, rng: np.random.Generator) -> list[Buffers]:
        """Return each prototype's training episodes for one step. Prototypes with equal buffers get the same sample."""
        buffers = [frozen or self.live for frozen in self.frozen]
        if sample_size is None:
            return buffers
        samples = {
            pair: Buffers(*(tuple(rng.permutation(ids)[:sample_size].tolist()) for ids in pair))
            for pair in dict.fromkeys(buffers)
        }
        return [samples[pair] for pair in buffers]

    def state_dict(self) -> dict[str, Any]:
        cache = self._compressed  # recompressing frozen image buffers would take longer than a training step
        self._compressed = {key: cache.get(key) or _compress(self.get_observations(key)) for key in self.stored_ids}
        return {
            "observations": self._compressed,
            "live": tuple(self.live),
            "frozen": [buffers and tuple(buffers) for buffers in self.frozen],
            "episodes_seen": self.episode_count,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._observations, self._rows = None, {}
        for key, compressed in state["observations"].items():
            self._insert_episodes([key], [_decompress(**compressed)])
        self._compressed = state["observations"]
        self.live = Buffers(*state["live"])
        self.frozen = [buffers and Buffers(*buffers) for buffers in state["frozen"]]
        self.episode_count = state["episodes_seen"]

    def _insert_episodes(self, episode_ids: Iterable[int], episodes: list[Tensor]) -> None:
        step_count = sum(episode.shape[0] for episode in episodes)
        observations = self._observations = self._observations or RowSet(episodes[0], step_count)
        if observations.count + step_count > observations.capacity:
            is_referenced = np.zeros(observations.count, bool)
            for rows in self._rows.values():
                is_referenced[rows] = True
            capacity = int(SPARE_CAPACITY * np.count_nonzero(is_referenced)) + step_count
            new_rows = observations.compact(is_referenced, capacity)
            self._rows = {key: new_rows[rows] for key, rows in self._rows.items()}
        for key, episode in zip(episode_ids, episodes, strict=True):
            self._rows[key] = observations.insert(episode)


def list_episode_ids(buffers: Iterable[Buffers]) -> list[int]:
    return sorted({key for pair in buffers for key in pair.successes + pair.failures})


def _compress(frames: Tensor) -> dict[str, Any]:
    data = torch.frombuffer(bytearray(zlib.compress(frames.numpy().tobytes(), 1)), dtype=torch.uint8)
    return {"data": data, "shape": tuple(frames.shape), "dtype": frames.dtype}


def _decompress(data: Tensor, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    return torch.frombuffer(bytearray(zlib.decompress(data.numpy().tobytes())), dtype=dtype).view(shape)
