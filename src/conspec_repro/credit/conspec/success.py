"""Appendix A.1: which episodes of a batch are successes."""

import numpy as np

from conspec_repro.credit.conspec.settings import ConSpecSettings
from conspec_repro.episodes import Episodes
from conspec_repro.errors import UserError


def find_successes(episodes: Episodes, settings: ConSpecSettings) -> np.ndarray:
    """Return whether each episode is a success (B,), by the rule `settings.success`."""
    rule = settings.success
    if rule == "goal_or_top":
        rule = "top" if episodes.success is None else "goal"
    match rule:
        case "rewarded":
            return (episodes.rewards > settings.ordinary_reward).any(0).numpy()
        case "top":
            returns = episodes.returns.numpy()
            ranks = np.argsort(np.argsort(-returns, kind="stable"))
            return (ranks < settings.top_episodes) & (returns > returns.min())
        case "goal":
            if episodes.success is None:
                raise UserError("credit.success=goal needs an environment that reports is_success.")
            return episodes.success.numpy()


def select_successes(is_success: np.ndarray, settings: ConSpecSettings) -> list[int]:
    return np.flatnonzero(is_success)[:: settings.store_every][: settings.successes_per_batch].tolist()


def select_episodes_to_store(
    is_success: np.ndarray, settings: ConSpecSettings, rng: np.random.Generator
) -> tuple[list[int], list[int]]:
    """Return the batch indices of the successes and of the failures to store, given `is_success` (B,)."""
    failures = np.flatnonzero(~is_success)[:: settings.store_every]
    if settings.failures_per_batch is not None:
        failures = rng.permutation(failures)[: settings.failures_per_batch]
    return select_successes(is_success, settings), failures.tolist()
