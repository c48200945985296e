"""ConSpec as a reward shaper: lines 4 to 8, 10 and 11 of Algorithm 1."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from conspec_envs.compilation import compile_kernel
from conspec_repro.credit.conspec import loss, rewards
from conspec_repro.credit.conspec.memory import Buffers, EpisodeBuffer, list_episode_ids
from conspec_repro.credit.conspec.prototypes import Prototypes
from conspec_repro.credit.conspec.settings import ConSpecSettings
from conspec_repro.credit.conspec.success import find_successes, select_episodes_to_store
from conspec_repro.episodes import Episodes, compute_step_mask
from conspec_repro.errors import UserError
from conspec_repro.interfaces import BuildContext, Metrics
from conspec_repro.networks.deduplication import deduplicate_rows
from conspec_repro.networks.optimiser import Adam

# The maximum and the low-temperature softmax give most frames a near-zero gradient. Frames up to this are skipped.
NEGLIGIBLE_GRADIENT = 1e-7
# If padding would multiply a batch's steps by more than this, episodes of similar length are rewarded in groups.
MAX_PADDING_FACTOR = 4


class _ScoredEpisodes(NamedTuple):
    """The scores of K episodes: those of the batch, then those of the buffers."""

    unique_observations: Tensor  # (N, ...)
    scores: loss.EpisodeScores  # their values are a leaf of the autograd graph
    peaks: Tensor  # (K, H)
    successes: Tensor  # (K, H): whether the episode is in the prototype's buffer
    failures: Tensor


class ConSpecShaper:
    metric_names: tuple[str, ...] = (
        "success_buffer_full",
        "frozen_prototypes",
        "bonus",
        "contrast_loss",
        "orthogonality_loss",
        "conspec_grad_norm",
        "separation",
    )

    def __init__(self, settings: ConSpecSettings, context: BuildContext, discount: float) -> None:
        self.settings, self.discount = settings, discount
        self.score_floor = settings.score_floor
        self.rng, self.device = context.rng, context.device
        self.prototypes = Prototypes(context.make_encoder(), context.encoder_width, settings).to(self.device)
        self.optimiser = Adam(self.prototypes.parameters(), settings.lr, eps=settings.adam_eps)
        self.episode_buffer = EpisodeBuffer(settings.prototypes, settings.buffer_size)
        self.separated_steps = torch.zeros(settings.prototypes, dtype=torch.long)  # consecutive steps above 𝒯

    @property
    def frozen(self) -> Tensor:
        return torch.tensor([buffers is not None for buffers in self.episode_buffer.frozen])

    @property
    def holds_policy(self) -> bool:
        return self.settings.hold_policy_until_full and not self._is_active

    @property
    def _is_active(self) -> bool:
        return self.episode_buffer.is_full or self.settings.held_fixed

    def shape(self, episodes: Episodes, rewards: Tensor) -> tuple[Tensor, Metrics]:
        batch = episodes.split_observations()
        stored_indices = select_episodes_to_store(find_successes(episodes, self.settings), self.settings, self.rng)
        batch_ids = self.episode_buffer.add(batch, *stored_indices)
        if not self._is_active:
            return rewards, {"success_buffer_full": 0, "frozen_prototypes": 0}
        scored = self._score_episodes(batch_ids)
        bonus = self._compute_intrinsic_rewards(scored.scores, episodes)
        metrics = {"success_buffer_full": int(self.episode_buffer.is_full), "bonus": bonus.sum(0).mean().item()}
        if not self.settings.held_fixed:
            metrics |= self._train_prototypes(scored)
            for _ in range(self._count_gradient_steps() - 1):
                self._train_prototypes(self._score_episodes(()))
        elif scored.successes.any() and scored.failures.any():
            metrics["separation"] = self._compute_separation(scored)[1].mean().item()
        return rewards + bonus, metrics | {"frozen_prototypes": int(self.frozen.sum())}

    def compute_bonus(self, episodes: Episodes, scores: loss.EpisodeScores | None = None) -> Tensor:
        """Return the bonus (T, B) that `shape` would add, without storing episodes or training.

        `scores` is the result of `score_batch(episodes)`, if the caller already has it.
        """
        if not self._is_active:
            return torch.zeros_like(episodes.rewards)
        return self._compute_intrinsic_rewards(self.score_batch(episodes) if scores is None else scores, episodes)

    def score_batch(self, episodes: Episodes) -> loss.EpisodeScores:
        """Score each unique observation of `episodes` once."""
        batch = episodes.split_observations()
        unique_observations, index = deduplicate_rows(torch.cat(batch))
        return self._score_steps(unique_observations, index.numpy(), list(map(len, batch)))

    def score_observations(self, observations: Tensor) -> Tensor:
        return self.prototypes.score(observations).cpu()

    def get_stored_episodes(self) -> tuple[list[Tensor], list[Tensor]] | None:
        successes, failures = (list(map(self.episode_buffer.get_observations, ids)) for ids in self.episode_buffer.live)
        return (successes, failures) if self.episode_buffer.is_full else None

    def finish_warm_start(self, is_loaded: bool) -> None:
        if self.settings.held_fixed:
            if not is_loaded:
                raise UserError("credit.held_fixed=true needs init_from: a run with ConSpec prototypes.")
            self.episode_buffer.clear_episodes()

    def prefill_buffers(self, collect_batch: Callable[[], Episodes], frozen: bool) -> None:
        for prototype in range(self.settings.prototypes if frozen else 1):
            stop_count = self.episode_buffer.episode_count + 2 * self.settings.buffer_size
            while self.episode_buffer.episode_count < stop_count:
                batch = collect_batch().split_observations()
                indices = list(range(len(batch)))
                self.episode_buffer.add(batch, indices[::2], indices[1::2])
            if frozen:
                self.episode_buffer.freeze(prototype)

    def discard_ranked_successes(self) -> None:
        if self.settings.success == "goal_or_top":
            self.discard_successes()

    def discard_successes(self) -> None:
        if not self.settings.held_fixed:
            self.episode_buffer.discard_successes()
            self.separated_steps = torch.zeros_like(self.separated_steps)

    def _score_steps(self, unique_observations: Tensor, index: np.ndarray, lengths: list[int]) -> loss.EpisodeScores:
        return loss.EpisodeScores(self.score_observations(unique_observations), index, np.cumsum([0, *lengths]))

    def _score_episodes(self, batch_ids: Sequence[int]) -> _ScoredEpisodes:
        """Score the episodes `batch_ids` and the buffers in one pass over their unique observations."""
        if self.settings.held_fixed:
            buffers = [self.episode_buffer.live] * self.settings.prototypes
        else:
            buffers = self.episode_buffer.sample_buffers(self.settings.sample_size, self.rng)
        episode_ids = list(dict.fromkeys([*batch_ids, *list_episode_ids(buffers)]))
        unique_observations, index, lengths = self.episode_buffer.gather_episodes(episode_ids)
        scores = self._score_steps(unique_observations, index, lengths)
        scores.values.requires_grad_()
        peaks = loss.compute_peak_scores(scores, self.settings.top_k)
        return _ScoredEpisodes(unique_observations, scores, peaks, *_build_membership(episode_ids, buffers))

    def _train_prototypes(self, scored: _ScoredEpisodes) -> Metrics:
        """Take one gradient step on equation 1, and freeze the prototypes that meet the criterion."""
        settings = self.settings
        contrast = loss.compute_contrast(scored.peaks, scored.successes, scored.failures)
        orthogonality = loss.compute_orthogonality(scored.scores, scored.successes, settings.softmax_scale)
        multiplier = settings.prototypes if settings.orthogonality == "whole" else 1
        total_loss = contrast + settings.alpha * multiplier * orthogonality
        (score_gradients,) = torch.autograd.grad(total_loss, scored.scores.values)
        grad_norm = self._step_optimiser(scored.unique_observations, score_gradients)
        metrics = {"contrast_loss": contrast.item(), "orthogonality_loss": orthogonality.item()}
        return metrics | {"conspec_grad_norm": grad_norm, "separation": self._freeze_separated(scored)}

    def _count_gradient_steps(self) -> int:
        """Return the number of gradient steps in this update, including the first, which has been taken."""
        head_start, step_count = self.settings.head_start, self.optimiser.state[self.prototypes.vectors]["step"]
        return head_start.steps if head_start and step_count <= head_start.updates * head_start.steps else 1

    def _compute_intrinsic_rewards(self, scores: loss.EpisodeScores, episodes: Episodes) -> Tensor:
        """Return the intrinsic rewards (T, B) of `episodes`, which are the first B episodes of `scores`."""
        lengths = episodes.lengths.numpy()
        if len(lengths) * lengths.max() <= MAX_PADDING_FACTOR * lengths.sum():
            return self._apply_reward_equation(scores.pad_episodes(len(lengths)), episodes.lengths, episodes.terminated)
        bonus = torch.zeros(episodes.rewards.shape, dtype=scores.values.dtype)
        length_classes = np.emath.logn(MAX_PADDING_FACTOR, lengths).astype(int)
        for length_class in np.unique(length_classes):
            group = np.flatnonzero(length_classes == length_class)
            rows = np.concatenate([scores.rows[scores.offsets[k] : scores.offsets[k + 1]] for k in group])
            padded = loss.EpisodeScores(scores.values, rows, np.cumsum([0, *lengths[group]])).pad_episodes(len(group))
            group_bonus = self._apply_reward_equation(padded, episodes.lengths[group], episodes.terminated[group])
            bonus[: len(group_bonus), group] = group_bonus
        return bonus

    def _apply_reward_equation(self, scores: Tensor, lengths: Tensor, terminated: Tensor) -> Tensor:
        """Return the intrinsic rewards (T, B) for `scores` (B, H, T), given `lengths` (B,) and `terminated` (B,)."""
        settings = self.settings
        filtered = rewards.filter_scores(scores, compute_step_mask(lengths, scores.shape[2]).T, settings.score_floor)
        if settings.paying == "frozen":
            filtered = filtered * self.frozen[:, None]
        if settings.equation == 3:
            bonus = rewards.compute_potential_rewards(filtered, lengths, terminated, self.discount)
        elif settings.pay_once:
            bonus = rewards.compute_running_max_rewards(filtered)
        else:
            bonus = rewards.compute_peak_rewards(filtered, settings.peak_radius, settings.damp_plateaus)
        return settings.lam * bonus.T

    def _step_optimiser(self, observations: Tensor, score_gradients: Tensor) -> float:
        """Take one Adam step, skipping observations with negligible `score_gradients`. Return the gradient norm."""
        rows = torch.from_numpy(_find_rows_to_backpropagate(score_gradients.numpy()))
        gradients = self.settings.beta * score_gradients.index_select(0, rows)
        self.optimiser.zero_grad()
        self.prototypes.backpropagate(observations.index_select(0, rows), gradients.to(self.device))
        return self.optimiser.step().item()

    def _compute_separation(self, scored: _ScoredEpisodes) -> tuple[Tensor, Tensor]:
        """Return each prototype's mean peak score on its successes (H,), and its margin over the failures (H,)."""
        peaks = scored.peaks.detach().abs() if self.settings.freeze_on_absolute else scored.peaks.detach()
        success_means = loss.compute_buffer_means(peaks, scored.successes)
        return success_means, success_means - loss.compute_buffer_means(peaks, scored.failures)

    def _freeze_separated(self, scored: _ScoredEpisodes) -> float:
        """Apply appendix A.3's freezing criterion. Return the mean margin of successes over failures."""
        settings = self.settings
        success_means, margin = self._compute_separation(scored)
        separated = (margin > settings.threshold) & (success_means > settings.threshold) & scored.failures.any(0)
        self.separated_steps = (self.separated_steps + 1) * separated
        for prototype in (self.separated_steps >= settings.freeze_after).nonzero()[:, 0].tolist():
            self.episode_buffer.freeze(prototype)
        return margin.mean().item()

    def state_dict(self) -> dict[str, Any]:
        return {
            "prototypes": self.prototypes.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "memory": self.episode_buffer.state_dict(),
            "streaks": self.separated_steps,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.prototypes.load_state_dict(state["prototypes"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.episode_buffer.load_state_dict(state["memory"])
        self.separated_steps = state["streaks"]


@compile_kernel()
def _find_rows_to_backpropagate(gradients: np.ndarray) -> np.ndarray:
    """Return the rows of `gradients` (N, H) that are not negligible, and row 0, so that Adam always takes a step."""
    rows, count = np.zeros(len(gradients), np.int64), 1
    for row in range(1, len(gradients)):
        is_negligible = True
        for prototype in range(gradients.shape[1]):
            is_negligible &= abs(gradients[row, prototype]) <= np.float32(NEGLIGIBLE_GRADIENT)
        rows[count] = row
        count += not is_negligible
    return rows[:count]


def _build_membership(episode_ids: list[int], buffers: list[Buffers]) -> list[Tensor]:
    """Return two (K, H) masks: whether each episode is in each prototype's success buffer, and its failure buffer."""
    rows = {key: row for row, key in enumerate(episode_ids)}
    tables = np.zeros((2, len(episode_ids), len(buffers)), bool)
    for prototype, pair in enumerate(buffers):
        for table, ids in zip(tables, pair, strict=True):
            table[[rows[key] for key in ids], prototype] = True
    return list(torch.from_numpy(tables))
