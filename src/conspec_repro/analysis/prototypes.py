"""The scores of a run's prototypes on the episodes in its buffers."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from conspec_repro.analysis.observations import convert_to_rgb

type ScoredEpisodes = list[tuple[np.ndarray, np.ndarray]]  # each episode's frames (T, ...) and scores (T, H)

EXAMPLE_COUNT = 8  # episodes whose best-matching frames are kept


@dataclass(frozen=True)
class PrototypeView:
    """The scores of H prototypes on K successful episodes of up to T steps. The field names are stored keys."""

    frames: np.ndarray  # (H, at most EXAMPLE_COUNT, height, width, 3): the best match in the latest episodes
    steps: np.ndarray  # (H, K): the step of each episode's best match
    peaks: np.ndarray  # (H, K): its score
    on_successes: np.ndarray  # (H, T): the mean score at each step
    on_failures: np.ndarray  # (H, T), NaN without failures
    frozen: np.ndarray  # (H,)
    score_floor: np.ndarray  # ()

    @classmethod
    def from_episodes(
        cls, successes: ScoredEpisodes, failures: ScoredEpisodes, frozen: np.ndarray, score_floor: float
    ) -> Self:
        length = max(len(scores) for _, scores in successes + failures)

        def compute_mean_scores(episodes: ScoredEpisodes) -> np.ndarray:
            totals, counts = np.zeros((len(frozen), length)), np.zeros(length)
            for _, scores in episodes:
                totals[:, : len(scores)] += scores.T
                counts[: len(scores)] += 1
            return (totals / np.where(counts, counts, np.nan)).astype(np.float16)

        best_frames = [convert_to_rgb(frames[scores.argmax(0)]) for frames, scores in successes[-EXAMPLE_COUNT:]]
        return cls(
            frames=np.stack(best_frames, 1),
            steps=np.stack([scores.argmax(0) for _, scores in successes], 1),
            peaks=np.stack([scores.max(0) for _, scores in successes], 1),
            on_successes=compute_mean_scores(successes),
            on_failures=compute_mean_scores(failures),
            frozen=frozen,
            score_floor=np.array(score_floor),
        )

    def covers_stage(self, first_step: int, last_step: int, min_fraction: float) -> bool:
        """Return whether some prototype has a rewarded best match in the stage in `min_fraction` of the episodes."""
        is_match = (first_step <= self.steps) & (self.steps <= last_step) & (self.peaks > self.score_floor)
        return bool(is_match.mean(1).max() >= min_fraction)
