"""ConSpec for Stable-Baselines3's on-policy algorithms, whose episodes can span several rollouts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from conspec_repro.credit.conspec.rewards import PLATEAU_DAMPING
from conspec_repro.drop_in.conspec import ConSpec


@dataclass
class _Episode:
    env: int
    observations: list[np.ndarray] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    processed_steps: int = 0  # steps that belong to earlier rollouts
    context: list[int] = field(default_factory=list)  # the indices of those steps that later bonuses depend on
    end: int = 0  # the rollout row after the episode's latest step
    terminated: bool = False

    def get_steps(self, steps: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        return np.array([self.observations[t] for t in steps]), np.array([self.rewards[t] for t in steps])


class ConSpecCallback(BaseCallback):
    """Adds the bonuses of `conspec` to each rollout before the model trains on it. Logged returns exclude them."""

    def __init__(self, conspec: ConSpec) -> None:
        super().__init__()
        self.conspec = conspec
        self._active_episodes: dict[int, _Episode] = {}
        self._finished_episodes: list[_Episode] = []
        self._step_results: list[tuple[list[float], np.ndarray, list[bool]]] = []  # rewards, dones, truncations
        self._raw_observations: list[np.ndarray] = []  # before VecNormalize: one (envs, ...) per row, and the next
        self._last_timestep: int | None = None

    def _init_callback(self) -> None:
        if not isinstance(self.model, OnPolicyAlgorithm):
            raise TypeError(f"ConSpecCallback needs an on-policy algorithm, not {type(self.model).__name__}.")
        self._model = self.model
        # SB3 makes images channels-first, so its space may be a transpose of the user's.
        conspec_shape, model_shape = self.conspec.observation_space.shape, self.model.observation_space.shape
        if model_shape is None or conspec_shape not in (model_shape, (*model_shape[1:], *model_shape[:1])):
            raise ValueError(
                f"The model's observation_space is {self.model.observation_space}, and ConSpec's is "
                f"{self.conspec.observation_space}. They must be the same space, and not a Dict."
            )
        self._normaliser = self.model.get_vec_normalize_env()
        self._uses_raw_observations = False
        if self._normaliser and self._normaliser.norm_obs:
            # A wrapper outside VecNormalize, such as VecFrameStack, may change the shape.
            raw_shape = self._normaliser.observation_space.shape or ()
            self._uses_raw_observations = conspec_shape in (raw_shape, (*raw_shape[1:], *raw_shape[:1]))
            if self._uses_raw_observations:
                model_shape = raw_shape
            elif not np.issubdtype(self.conspec.observation_space.dtype, np.floating):
                raise ValueError(
                    f"ConSpec needs observations of {self.conspec.observation_space}, but VecNormalize stores "
                    f"shape {raw_shape}. Make VecNormalize the outermost wrapper."
                )
        self._transposed = model_shape != conspec_shape

    def _on_rollout_start(self) -> None:
        # If the model took steps without this callback, the episodes in progress are incomplete and are skipped.
        if self._last_timestep != self.model.num_timesteps:
            self._active_episodes = {}
        self._finished_episodes, self._step_results = [], []
        self._last_timestep = None
        self._raw_observations = []
        self._record_raw_observations()

    def _on_step(self) -> bool:
        """Record the rewards before SB3 adds the bootstrap value of truncated episodes to them."""
        truncations = [info.get("TimeLimit.truncated", False) for info in self.locals["infos"]]
        rewards = self._normaliser.get_original_reward() if self._normaliser else self.locals["rewards"]
        self._step_results.append((rewards.tolist(), self.locals["dones"].copy(), truncations))
        self._record_raw_observations()
        return True

    def _on_training_end(self) -> None:
        self.conspec.warn_if_no_bonus()

    def _record_raw_observations(self) -> None:
        if self._normaliser and self._uses_raw_observations:
            self._raw_observations.append(np.asarray(self._normaliser.get_original_obs()))

    def _on_rollout_end(self) -> None:
        buffer = self._model.rollout_buffer
        self._update_episodes(buffer)
        bonuses = np.zeros_like(buffer.rewards)
        if active := list(self._active_episodes.values()):
            _write_bonuses(self._compute_pending_bonuses(active), active, bonuses)
        if finished := self._finished_episodes:
            steps = [episode.get_steps(range(len(episode.rewards))) for episode in finished]
            observations, rewards = zip(*steps, strict=True)
            terminated = [episode.terminated for episode in finished]
            _write_bonuses(self.conspec(observations, rewards, terminated=terminated), finished, bonuses)
        _add_rewards(buffer, bonuses)
        self._last_timestep = self.model.num_timesteps
        for name, value in self.conspec.metrics.items():
            self.logger.record(f"conspec/{name}", value)

    def _compute_pending_bonuses(self, episodes: list[_Episode]) -> list[np.ndarray]:
        """Return the bonuses of each unfinished episode's context and new steps, and update its context.

        The context is each prototype's best earlier step and the latest steps. A bonus depends on no other earlier
        step, so a long episode is not rescored in full on every rollout.
        """
        pending = [[*episode.context, *range(episode.processed_steps, len(episode.rewards))] for episode in episodes]
        observations, rewards = zip(*map(_Episode.get_steps, episodes, pending), strict=True)
        bonuses, scores = self.conspec.bonuses_and_scores(observations, rewards, terminated=False)
        recent_count = self.conspec.settings.peak_radius + len(PLATEAU_DAMPING) + 1
        for episode, steps, step_scores in zip(episodes, pending, scores, strict=True):
            best_steps = {steps[row] for row in step_scores.argmax(0)}
            episode.context = sorted(best_steps.union(steps[-recent_count:]))
        return bonuses

    def _update_episodes(self, buffer: Any) -> None:
        observations = np.array(self._raw_observations[:-1]) if self._uses_raw_observations else buffer.observations
        if self._transposed:
            observations = np.moveaxis(observations, 2, -1)
        space = self.conspec.observation_space
        observations = observations.reshape(*buffer.rewards.shape, *(space.shape or ())).astype(space.dtype)
        for row, (rewards, dones, truncations) in enumerate(self._step_results):
            for env in np.flatnonzero(buffer.episode_starts[row]).tolist():
                self._active_episodes[env] = _Episode(env)
            for env, episode in list(self._active_episodes.items()):
                episode.observations.append(observations[row, env].copy())  # a view would keep the whole rollout alive
                episode.rewards.append(rewards[env])
                episode.end = row + 1
                if dones[env]:
                    episode.terminated = not truncations[env]
                    self._finished_episodes.append(self._active_episodes.pop(env))


def _write_bonuses(series: Any, episodes: list[_Episode], bonuses: np.ndarray) -> None:
    """Write the new steps of each episode's bonus `series` into the rollout's `bonuses` (rows, envs)."""
    for episode, bonus in zip(episodes, series, strict=True):
        new_count = len(episode.rewards) - episode.processed_steps
        episode.processed_steps = len(episode.rewards)
        bonuses[episode.end - new_count : episode.end, episode.env] = bonus[-new_count:]


def _add_rewards(buffer: Any, rewards: np.ndarray) -> None:
    """Add `rewards` (rows, envs) to `buffer`. GAE is linear in the rewards, so its results are updated additively."""
    advantages = rewards.copy()
    for row in range(len(advantages) - 2, -1, -1):
        decay = buffer.gamma * buffer.gae_lambda * (1 - buffer.episode_starts[row + 1])
        advantages[row] += decay * advantages[row + 1]
    buffer.rewards += rewards
    buffer.advantages += advantages
    buffer.returns += advantages
