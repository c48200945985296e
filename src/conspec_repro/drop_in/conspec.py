"""ConSpec as a standalone object that maps episodes to reward bonuses. See docs/drop-in.md."""

import copy
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from importlib.resources import files
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
import torch
import yaml
from torch import Tensor, nn

from conspec_envs.image_layouts import ImageLayout
from conspec_envs.observations import ObservationFormat
from conspec_repro.credit.conspec import module
from conspec_repro.credit.conspec.diagnosis import explain_missing_bonus
from conspec_repro.credit.conspec.loss import EpisodeScores
from conspec_repro.credit.conspec.settings import ConSpecSettings
from conspec_repro.drop_in.success import AutomaticSuccessRule
from conspec_repro.episodes import Episodes
from conspec_repro.errors import UserError
from conspec_repro.interfaces import BuildContext, Metrics
from conspec_repro.networks.encoder_settings import EncoderSettings
from conspec_repro.overlays import apply_overlays
from conspec_repro.validation import validate_settings

TRAINER_ONLY_SETTINGS = ("name", "hold_policy_until_full", "imitation")  # these require control of the agent
MAX_CALLS_WITHOUT_BONUS = 50

SuccessRule = Callable[[Any, Any], bool]  # maps one episode's unconverted observations and rewards to its success


class ConSpec:
    """Call it on each batch of complete episodes: it returns their bonuses, then trains on them.

    `encoder` is copied, and maps unconverted observations (N, ...) to (N, width). `success` is "auto", "rewarded",
    "top" or a function of one episode's observations and rewards. `image_layout`, such as "chw", names the axes of an
    ambiguous image shape. `settings` are the keys under `credit.`, such as `lam`.
    """

    def __init__(
        self,
        observation_space: gym.Space,
        *,
        encoder: nn.Module | None = None,
        success: str | SuccessRule = "auto",
        discount: float = 0.99,
        seed: int | None = None,
        device: str | torch.device = "cpu",
        image_layout: ImageLayout | None = None,
        **settings: Any,
    ) -> None:
        if unsupported := [key for key in TRAINER_ONLY_SETTINGS if key in settings]:
            raise ValueError(f"{unsupported[0]} is a setting of `conspec train` only.")
        if not (callable(success) or success in ("auto", "rewarded", "top")):
            raise ValueError(f'success={success!r}: must be "auto", "rewarded", "top" or a function.')
        config = _compose_defaults()
        values = config["credit"] | {"projection_width": config["projection_width"]}
        values["success"] = success if success in ("rewarded", "top") else "goal"  # this class supplies the flags
        try:
            self.settings = validate_settings(ConSpecSettings, values | settings)
        except UserError as error:
            raise ValueError(str(error)) from None
        self.observation_space, self._success_function = observation_space, success if callable(success) else None
        self._format = None if encoder else ObservationFormat(observation_space, image_layout=image_layout)
        self._automatic_rule = AutomaticSuccessRule() if success == "auto" else None
        self._has_switched_rule = False
        self._metrics_without_bonus: list[Metrics] | None = []  # one entry per call; None after a bonus or a warning
        self.metrics: Metrics = {}  # of the latest call
        self._rng = np.random.default_rng(seed)
        # Leave torch's global random state unchanged.
        with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
            torch.default_generator.manual_seed(int(self._rng.integers(2**63)))
            sample = self._convert_observations([copy.deepcopy(observation_space).sample() for _ in range(2)])
            shape = tuple(sample.shape[1:])
            network = (
                copy.deepcopy(encoder).cpu() if encoder else EncoderSettings(**config["encoder"]).build_encoder(shape)
            )
            # Dropout or batch statistics would make the scoring and backpropagation passes inconsistent.
            embeddings = network.eval()(sample)
            if embeddings.dim() != 2:
                raise ValueError(f"encoder must return (N, width), but returned {tuple(embeddings.shape)} for N=2.")
            context = BuildContext(lambda: network, embeddings.shape[1], shape, None, torch.device(device), self._rng)
            self._shaper = module.ConSpecShaper(self.settings, context, discount)

    def __call__(
        self, observations: Sequence[Any], rewards: Sequence[Any], lengths: Any = None, terminated: Any = True
    ) -> Any:
        """Return the bonuses of B episodes in the format of `rewards`, then train on the episodes.

        `observations` and `rewards` are lists of per-episode sequences, or arrays (B, T, ...) padded beyond `lengths`
        (B,). `terminated` is one flag or B flags, false for a truncated episode.
        """
        episodes = self._build_episodes(observations, rewards, lengths, terminated)
        if is_success := self._success_function:
            inputs = zip(observations, rewards, episodes.lengths.tolist(), strict=True)
            flags = [bool(is_success(frames[: length + 1], series[:length])) for frames, series, length in inputs]
            episodes = replace(episodes, success=torch.tensor(flags))
        elif self._automatic_rule:
            episodes = replace(episodes, success=self._apply_automatic_rule(self._automatic_rule, episodes))
        with torch.inference_mode(False), torch.enable_grad():
            bonus, self.metrics = self._shaper.shape(episodes, torch.zeros(episodes.rewards.shape))
        if self._shaper.episode_buffer.is_full and not self._shaper.episode_buffer.live.failures:
            warnings.warn(
                'Every episode has counted as a success, so ConSpec has nothing to contrast. Try success="top".',
                stacklevel=2,
            )
        if bonus.any():
            self._metrics_without_bonus = None
        elif self._metrics_without_bonus is not None:
            self._metrics_without_bonus.append(self.metrics)
            if len(self._metrics_without_bonus) >= MAX_CALLS_WITHOUT_BONUS:
                self.warn_if_no_bonus()
        return _format_bonus(rewards, bonus)

    def warn_if_no_bonus(self) -> None:
        """Warn, at most once, if no call has returned a bonus, and give the cause."""
        if self._metrics_without_bonus is None:
            return
        settings = {f"credit.{key}": value for key, value in self.settings}
        if self._automatic_rule:
            settings["credit.success"] = "ranked" if self._automatic_rule.ranks_returns else "rewarded"
        elif self._success_function:
            settings["credit.success"] = "function"
        message = explain_missing_bonus(pd.DataFrame(self._metrics_without_bonus), settings)
        self._metrics_without_bonus = None
        warnings.warn(message or "ConSpec added no bonus: it has not been given a finished episode.", stacklevel=3)

    def bonuses(
        self, observations: Sequence[Any], rewards: Sequence[Any], lengths: Any = None, terminated: Any = True
    ) -> Any:
        """Like a call, but without storing or training, so it also accepts incomplete and replayed episodes."""
        episodes = self._build_episodes(observations, rewards, lengths, terminated)
        return _format_bonus(rewards, self._compute_bonus(episodes))

    def bonuses_and_scores(
        self, observations: Sequence[Any], rewards: Sequence[Any], lengths: Any = None, terminated: Any = True
    ) -> tuple[Any, list[np.ndarray]]:
        """Return the result of `bonuses`, and each episode's `scores` (T, H), from one pass over the observations."""
        episodes = self._build_episodes(observations, rewards, lengths, terminated)
        scores = self._shaper.score_batch(episodes)
        episode_scores = np.split(scores.values.numpy()[scores.rows], scores.offsets[1:-1])
        return _format_bonus(rewards, self._compute_bonus(episodes, scores)), episode_scores

    def scores(self, observations: Any) -> np.ndarray:
        """Return the cosine similarity (N, H) of each of N `observations` to each prototype."""
        return self._shaper.prototypes.score(self._convert_observations(observations)).cpu().numpy()

    def state_dict(self) -> dict[str, Any]:
        state = self._shaper.state_dict() | {"rng": self._rng.bit_generator.state}
        if self._automatic_rule:
            state |= {"success_rule": asdict(self._automatic_rule), "has_switched_rule": self._has_switched_rule}
        return copy.deepcopy(state)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._shaper.load_state_dict(copy.deepcopy(state))
        self._rng.bit_generator.state = state["rng"]
        if self._automatic_rule:
            self._automatic_rule = AutomaticSuccessRule(**state.get("success_rule", {}))
            self._has_switched_rule = state.get("has_switched_rule", False)

    def _compute_bonus(self, episodes: Episodes, scores: EpisodeScores | None = None) -> Tensor:
        bonus = self._shaper.compute_bonus(episodes, scores)
        if bonus.any():
            self._metrics_without_bonus = None
        return bonus

    def _apply_automatic_rule(self, rule: AutomaticSuccessRule, episodes: Episodes) -> Tensor:
        """Return the success flags (B,). The first change of criterion discards the successes stored before it."""
        has_history = rule.episode_count > 0
        ranked_returns = rule.ranks_returns
        successes = rule.find_successes(episodes, self.settings.ordinary_reward)
        if has_history and rule.ranks_returns != ranked_returns and not self._has_switched_rule:
            self._has_switched_rule = True  # a task on the boundary must not empty the buffer repeatedly
            self._shaper.discard_successes()
        return torch.from_numpy(successes)

    def _convert_observations(self, observations: Any) -> Tensor:
        if isinstance(self.observation_space, gym.spaces.Dict | gym.spaces.Tuple | gym.spaces.Text):
            if not self._format:
                raise ValueError("With a user-defined encoder, observation_space must not be a Dict, Tuple or Text.")
        else:
            observations, expected = _to_numpy(observations), self.observation_space
            if observations.shape[1:] != expected.shape:
                raise ValueError(f"observations has shape {observations.shape}, which does not match {expected}.")
            if expected.dtype == np.uint8 and observations.dtype.kind == "f":
                raise ValueError(f"observations has dtype {observations.dtype}, expected uint8.")
            converted = observations.astype(expected.dtype, copy=False)
            if converted.dtype.kind != "f" and not np.array_equal(converted, observations):
                raise ValueError(f"observations has values that are not representable as {expected.dtype}.")
            observations = converted
        return torch.from_numpy(self._format.convert_batch(observations) if self._format else observations.copy())

    def _build_episodes(
        self, observations: Sequence[Any], rewards: Sequence[Any], lengths: Any, terminated: Any
    ) -> Episodes:
        reward_arrays = [_to_numpy(series) for series in rewards]
        lengths = [series.size for series in reward_arrays] if lengths is None else _to_numpy(lengths).tolist()
        if not len(observations) == len(reward_arrays) == len(lengths) > 0:
            raise ValueError(
                f"Got observations for {len(observations)} episodes, rewards for {len(reward_arrays)} and "
                f"{len(lengths)} lengths. Pass at least one episode, with episodes as the first dimension."
            )
        frames, valid_rewards = [], []
        for index, (inputs, series, length) in enumerate(zip(observations, reward_arrays, lengths, strict=True)):
            if series.ndim != 1 or not 0 < length <= len(series) <= len(inputs) <= len(series) + 1:
                raise ValueError(
                    f"Episode {index} has length {length}, {len(inputs)} observations and rewards of shape "
                    f"{series.shape}. Each step needs one reward and the preceding observation."
                )
            frames.append(self._convert_observations(inputs[:length]).numpy())
            if not (np.isfinite(series[:length]).all() and np.isfinite(frames[-1]).all()):
                raise ValueError(f"Episode {index} contains NaN or infinity.")
            valid_rewards.append(series[:length].astype(np.float32))
        padded = _pad_episodes(valid_rewards)
        return Episodes(
            observations=_pad_episodes(frames),  # the final observation is never read
            actions=torch.zeros(padded.shape, dtype=torch.long),
            rewards=padded,
            lengths=torch.tensor(lengths),
            terminated=torch.tensor(np.broadcast_to(_to_numpy(terminated), len(reward_arrays)), dtype=torch.bool),
        )


def _compose_defaults() -> dict[str, Any]:
    """Return the values of `conspec train env=gymnasium`, without importing Hydra."""
    groups = {"env": {"name": "gymnasium"}, "backbone": {"name": "ppo"}, "credit": _read_config("credit/conspec_eq2")}
    config = _read_config("config") | _read_config("preset/laptop") | groups
    apply_overlays(config)
    return config


def _read_config(name: str) -> dict[str, Any]:
    return yaml.safe_load((files("conspec_repro.configs") / f"{name}.yaml").read_bytes())


def _to_numpy(values: Any) -> np.ndarray:
    if isinstance(values, list | tuple) and values and isinstance(values[0], Tensor):
        values = torch.stack(values)
    return values.numpy(force=True) if isinstance(values, Tensor) else np.asarray(values)


def _pad_episodes(arrays: list[np.ndarray]) -> Tensor:
    """Stack B `arrays` (length, ...) into (T, B, ...). The padding is never written, so it takes no time or memory."""
    padded = np.zeros((len(arrays), max(map(len, arrays)), *arrays[0].shape[1:]), arrays[0].dtype)
    for row, array in zip(padded, arrays, strict=True):
        row[: len(array)] = array
    return torch.from_numpy(padded).transpose(0, 1)


def _format_bonus(rewards: Any, bonus: Tensor) -> Any:
    """Convert `bonus` (T, B), zero on padding, to the container type, shape and device of `rewards`."""

    def convert_like(template: Any, values: Tensor) -> Any:
        return values.to(template.device) if isinstance(template, Tensor) else values.numpy()

    padded = nn.functional.pad(bonus.T, (0, max(map(len, rewards)) - len(bonus))).contiguous()
    if getattr(rewards, "ndim", None) == 2:
        return convert_like(rewards, padded)
    return [convert_like(template, row[: len(template)]) for template, row in zip(rewards, padded, strict=True)]
