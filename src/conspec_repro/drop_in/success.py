"""The drop-in's default success rule, for rewards of any sign and scale and batches of any size."""

from dataclasses import dataclass, field

import numpy as np

from conspec_repro.episodes import Episodes

RETURN_WINDOW = 64  # recent episodes that a return is ranked among
SUCCESS_QUANTILE = 7 / 8  # equivalent to the best 2 of 16
MIN_EPISODES = 16  # that must all have a reward before sparse rewards count as uninformative
MAX_SPARSE_FRACTION = 0.1  # of steps with a positive reward, in a task that also has negative rewards


@dataclass
class AutomaticSuccessRule:
    """Counts rewarded episodes as successes if positive rewards mark a goal, and otherwise ranks the returns.

    The fields summarise all episodes so far. They are plain values, so `dataclasses.asdict` gives the rule's state.
    """

    episode_count: int = 0
    rewarded_episode_count: int = 0
    step_count: int = 0
    rewarded_step_count: int = 0
    max_reward: float = 0.0
    penalty_sum: float = 0.0  # of the negative rewards' magnitudes
    min_return: float = np.inf
    recent_returns: list[float] = field(default_factory=list)

    @property
    def ranks_returns(self) -> bool:
        """Whether the episodes so far show that a positive reward does not mark a success."""
        has_repeated_rewards = self.rewarded_step_count > self.rewarded_episode_count
        if self.penalty_sum > 0:
            is_dense = has_repeated_rewards and self.rewarded_step_count > MAX_SPARSE_FRACTION * self.step_count
            if is_dense or self.rewarded_episode_count == 0 or self.max_reward < self.penalty_sum / self.step_count:
                return True
        if self.episode_count == 0 or self.rewarded_episode_count < self.episode_count:
            return False
        if has_repeated_rewards and self.rewarded_step_count > self.step_count / 2:
            return True
        return self.episode_count >= MIN_EPISODES and max(self.recent_returns) > self.min_return

    def find_successes(self, episodes: Episodes, ordinary_reward: float) -> np.ndarray:
        """Record B `episodes`, and return which are successes: (B,) bool.

        A step counts as rewarded if its reward exceeds `ordinary_reward`.
        """
        rewards = episodes.rewards.double().numpy()
        is_step_rewarded = (episodes.rewards > ordinary_reward).numpy()
        is_episode_rewarded = is_step_rewarded.any(0)
        returns = rewards.sum(0)
        self.episode_count += len(episodes)
        self.rewarded_episode_count += int(is_episode_rewarded.sum())
        self.step_count += int(episodes.lengths.sum())
        self.rewarded_step_count += int(is_step_rewarded.sum())
        self.max_reward = max(self.max_reward, float(rewards.max()))
        self.penalty_sum -= float(rewards.clip(max=0).sum())
        self.min_return = min(self.min_return, float(returns.min()))
        self.recent_returns = [*self.recent_returns, *returns.tolist()][-max(RETURN_WINDOW, len(episodes)) :]
        return self._rank_returns(returns) if self.ranks_returns else is_episode_rewarded

    def _rank_returns(self, returns: np.ndarray) -> np.ndarray:
        """A return that ties with the majority is a success only if it is the best and some return was lower."""
        median, threshold, maximum = np.quantile(self.recent_returns, [0.5, SUCCESS_QUANTILE, 1])
        is_high = (returns >= threshold) & (returns > median)
        return is_high | ((returns == maximum) & (returns > self.min_return))
