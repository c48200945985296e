"""Decision Transformer predicts a dataset's actions from their returns-to-go, and acts on a high target return."""

import itertools
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from conspec_repro.backbones.decision_transformer.network import Transformer
from conspec_repro.backbones.decision_transformer.settings import DecisionTransformerSettings
from conspec_repro.episodes import Episodes
from conspec_repro.interfaces import Actor, BuildContext, Metrics
from conspec_repro.networks.cuda import copy_to_device
from conspec_repro.networks.deduplication import encode_deduplicated
from conspec_repro.networks.distributions import sample_actions
from conspec_repro.networks.inference import get_step_function
from conspec_repro.networks.optimiser import Adam, NetworkCheckpointMixin


def compute_returns_to_go(rewards: Tensor) -> Tensor:
    """Return R_t = Σ_{k≥t} r_k along the first dimension of `rewards`."""
    return rewards.flip(0).cumsum(0).flip(0)


def sample_windows(
    lengths: np.ndarray, context: int, overhanging: bool, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Sample one window from each of N episodes. Return the time indices (N, context) and their validity mask.

    Padding repeats a window's first index. Windows inside the episode undersample its first and last steps. With
    `overhanging`, windows may extend past either end and are clipped, so every step is sampled equally often.
    """
    starts = rng.integers(1 - context, lengths) if overhanging else rng.integers(np.maximum(lengths - context, 0) + 1)
    timesteps = starts.clip(0)[:, None] + np.arange(context)
    mask = timesteps < np.minimum(starts + context, lengths)[:, None]
    return torch.from_numpy(np.where(mask, timesteps, timesteps[:, :1])), torch.from_numpy(mask)


class DecisionTransformer(NetworkCheckpointMixin):
    metric_names: tuple[str, ...] = ("action_loss", "grad_norm")
    discount = 1.0

    def __init__(self, settings: DecisionTransformerSettings, context: BuildContext) -> None:
        self.settings, self.rng, self.device = settings, context.rng, context.device
        self.network = Transformer(settings, context).to(self.device)
        self.optimiser = Adam(self.network.parameters(), settings.lr, weight_decay=settings.weight_decay)
        self.step_count = 0
        self.best_return: float | None = None  # the highest in the episodes sampled so far
        # A bonus can depend on later frames, so inference uses the mean bonus of the highest-return episodes.
        self.bonus_to_go = torch.zeros(0)

    def actor(self, batch_size: int) -> Actor:
        settings, network, step_counter = self.settings, self.network.eval(), itertools.count()
        target = (self.best_return or 0) if settings.target_return is None else settings.target_return
        encode, remaining_return = self._build_encode_function(), np.full(batch_size, target * settings.reward_scale)
        window: deque[tuple[np.ndarray, ...]] = deque(maxlen=settings.context)
        embeddings: deque[Tensor] = deque(maxlen=settings.context)

        def act(observations: np.ndarray, rewards: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
            nonlocal remaining_return
            t, actions = next(step_counter), np.zeros(batch_size, np.int64)
            remaining_return = remaining_return - self.scale_rewards(rewards)
            returns = (remaining_return + self.bonus_to_go[t : t + 1].sum().item()).astype(np.float32)
            window.append((returns, actions, np.full(batch_size, t)))
            embeddings.append(encode(observations))
            tensors = (copy_to_device(np.stack(series, 1), self.device) for series in zip(*window, strict=True))
            window_returns, window_actions, timesteps = tensors
            states = torch.stack(tuple(embeddings), 1)
            logits = network(window_returns, states, window_actions, timesteps, last_only=True)[:, 0].cpu().numpy()
            actions[:] = logits.argmax(1) if settings.greedy else sample_actions(logits, self.rng)
            return actions, {"logits": logits}

        return act

    def _build_encode_function(self) -> Callable[[np.ndarray], Tensor]:
        if self.device.type == "cuda":
            return lambda observations: self.network.encoder(copy_to_device(observations, self.device))
        step = get_step_function(self.network.encoder)
        return lambda observations: torch.from_numpy(step(observations))

    def scale_rewards(self, rewards: Any) -> Any:
        return rewards * self.settings.reward_scale

    def update(self, episodes: Episodes, rewards: Tensor, hold_policy: bool) -> Metrics:
        """Train on `episodes` from the dataset, with their shaped `rewards` (T, B)."""
        episode_returns = episodes.rewards.sum(0)
        max_return = episode_returns.max().item()
        if max_return >= (-np.inf if self.best_return is None else self.best_return):
            bonus = rewards - self.scale_rewards(episodes.rewards)
            self.best_return = max_return
            self.bonus_to_go = compute_returns_to_go(bonus[:, episode_returns == max_return].mean(1))
        if hold_policy:
            return {}
        self.network.train()
        returns, shape = compute_returns_to_go(rewards), (self.settings.gradient_steps, self.settings.windows)
        order = np.resize(self.rng.permutation(len(episodes)), shape)
        stats = [self._train_minibatch(episodes, returns, indices) for indices in order]
        loss, grad_norm = torch.stack(stats).mean(0).tolist()
        return {"action_loss": loss, "grad_norm": grad_norm}

    def _train_minibatch(self, episodes: Episodes, returns: Tensor, indices: np.ndarray) -> Tensor:
        settings, lengths = self.settings, episodes.lengths.numpy()[indices]
        timesteps, mask = sample_windows(lengths, settings.context, settings.overhanging_windows, self.rng)
        window_index = timesteps, torch.from_numpy(indices)[:, None]
        embeddings = encode_deduplicated(self.network.encoder, episodes.observations[window_index], self.device)
        actions, mask = episodes.actions[window_index].to(self.device), mask.to(self.device)
        returns, timesteps = returns[window_index].to(self.device), timesteps.to(self.device)
        logits = self.network(returns, embeddings, actions, timesteps, last_only=False)
        loss = (nn.functional.cross_entropy(logits.mT, actions, reduction="none") * mask).sum() / mask.sum()
        self.optimiser.zero_grad()
        loss.backward()
        self.step_count += 1
        self.optimiser.lr = settings.lr * min(self.step_count / settings.warm_up, 1)
        grad_norm = self.optimiser.step(settings.max_grad_norm)
        return torch.stack([loss.detach(), grad_norm])

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"progress": (self.step_count, self.best_return, self.bonus_to_go)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.step_count, self.best_return, self.bonus_to_go = state["progress"]
