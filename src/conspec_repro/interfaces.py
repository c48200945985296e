"""The protocols between the training loop and its components.

Components implement them structurally, without subclassing. In tensor shapes, T is the maximum episode length in a
batch and B the number of episodes.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from conspec_envs.observations import ObservationFormat
from conspec_repro.components import EnvironmentSettings
from conspec_repro.episodes import Episodes
from conspec_repro.errors import ActionSpaceError
from conspec_repro.schema import Reference

Metrics = dict[str, float]
Actor = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, dict[str, np.ndarray]]]  # see `Backbone.actor`


@dataclass(frozen=True)
class BuildContext:
    """What a component's constructor receives in addition to its settings.

    Attributes:
        make_encoder: Returns a newly initialised module that maps observations (N, ...) to (N, encoder_width).
        encoder_width: The size of the encoder's output.
        observation_shape: (height, width, channels) for uint8 images, or (size,) for float32 vectors.
        action_space: `Discrete` or a flat `MultiDiscrete`, both starting at 0, or a flat, unbounded `Box` in which
            -1 and 1 correspond to the environment's bounds. None in the standalone `ConSpec` module.
        device: The device for the component's networks. `Episodes` stay on the CPU.
        rng: The component's private random generator. Checkpoints save and restore its state.
        hold_backbone: Whether the run skips all backbone updates.
    """

    make_encoder: Callable[[], nn.Module]
    encoder_width: int
    observation_shape: tuple[int, ...]
    action_space: Space | None
    device: torch.device
    rng: np.random.Generator
    hold_backbone: bool = False

    @property
    def action_count(self) -> int:
        """The number of `Discrete` actions. With any other `action_space`, reading it rejects the run."""
        return get_action_count(self.action_space)


def get_action_count(action_space: Space | None) -> int:
    """Return the size of a `Discrete` `action_space`. Raise `ActionSpaceError` for any other space."""
    if not isinstance(action_space, spaces.Discrete):
        kind = "continuous" if isinstance(action_space, spaces.Box) else "MultiDiscrete or MultiBinary"
        raise ActionSpaceError(f"a Discrete action space is required, but the environment's actions are {kind}.")
    return int(action_space.n)


class Representation(NamedTuple):
    """Encoder outputs, recurrent states, action logits and values for all observations, each (T+1, B, ...).

    For a `Box` action space, `logits` contains the Gaussian's log standard deviations and then its means.
    """

    encoder: Tensor
    recurrent: Tensor
    logits: Tensor
    values: Tensor


class AgentNetwork(nn.Module):
    """A backbone's network, as used by auxiliary objectives, `inspect --probe` and `freeze_representation`.

    Attributes:
        encoder: The observation encoder.
        widths: The feature sizes of the "encoder" and "recurrent" fields of `Representation`.
        recorded_inputs: The keys of `Episodes.recorded` that `compute_representation` reads.
        head_names: The child modules that remain trainable with `freeze_representation=true`.
    """

    encoder: nn.Module
    widths: dict[str, int]
    recorded_inputs: tuple[str, ...] = ()
    head_names: tuple[str, ...]

    def compute_representation(self, episodes: Episodes) -> Representation:
        """Run the network over `episodes`, including their final observations."""
        raise NotImplementedError


class Auxiliary(Protocol):
    """Auxiliary objectives, whose loss a backbone adds to each gradient step."""

    def prepare_targets(self, episodes: Episodes, shaped_rewards: Tensor) -> Episodes:
        """Return `episodes` with the objectives' targets added to `recorded`. `shaped_rewards` is (T, B)."""

    def compute_loss(self, episodes: Episodes, representation: Representation) -> Tensor:
        """Return the scalar loss for prepared `episodes` and the network's `representation` of them."""

    def step(self) -> None:
        """Update the objectives' parameters, after the backbone's backward pass."""

    def pop_metrics(self) -> Metrics:
        """Return and reset the metrics accumulated since the previous call."""


class StatefulComponent(Protocol):
    """A checkpointed component. `metric_names` lists its columns of `metrics.csv`; an update may omit any."""

    metric_names: tuple[str, ...]

    def state_dict(self) -> dict[str, Any]:
        """Return all state that an exact resume needs, as nested tensors, NumPy arrays, numbers and strings."""

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore a `state` that `state_dict` returned. Its tensors are on the CPU."""


class Backbone(StatefulComponent, Protocol):
    """An RL algorithm, which acts and learns from shaped rewards with the discount factor `discount`."""

    discount: float

    def actor(self, batch_size: int) -> Actor:
        """Return the current policy for `batch_size` parallel episodes, with its recurrent state reset.

        The policy maps NumPy observations (B, ...) and previous rewards (B,) to actions (B, ...) and a dict of
        arrays (B, ...) for `Episodes.recorded`. It is called once per step, and once more on the final observations.
        """

    def scale_rewards(self, rewards: Tensor) -> Tensor:
        """Convert the environment's `rewards` (T, B) to the backbone's scale. Called before any reward shaper."""

    def update(self, episodes: Episodes, rewards: Tensor, hold_policy: bool) -> Metrics:
        """Train on `episodes` with the shaped `rewards` (T, B). With `hold_policy`, skip the policy update."""


class RewardShaper(StatefulComponent, Protocol):
    """Transforms each batch's rewards before the backbone's update. Shapers are applied in sequence."""

    @property
    def holds_policy(self) -> bool:
        """Whether the backbone must skip this batch's policy update. Read after `shape`."""

    def shape(self, episodes: Episodes, rewards: Tensor) -> tuple[Tensor, Metrics]:
        """Train on `episodes`, and return the shaped `rewards` (T, B), zero on padding, and metrics.

        The input `rewards` are the previous shaper's output, on the backbone's scale. Both are on the CPU.
        """


class RepresentationBackbone(Backbone, Protocol):
    """A backbone with the capability "representation".

    Attributes:
        network: The policy and value network.
        reward_scale: The factor by which `scale_rewards` multiplies rewards.
        auxiliary: Objectives whose loss the backbone must add to each gradient step, or None.
    """

    network: AgentNetwork
    reward_scale: float
    auxiliary: Auxiliary | None


class Dataset(Protocol):
    """The fixed episodes that an offline backbone learns from."""

    @property
    def episodes(self) -> Episodes:
        """All episodes. Their steps count towards `env_steps`."""

    def sample_episodes(self) -> Episodes:
        """Return the episodes for one update."""


class EpisodeSource(Protocol):
    """Provides a `Dataset` with episodes of the run's environment."""

    @property
    def env_settings(self) -> EnvironmentSettings:
        """The settings of the run's environment."""

    @property
    def action_count(self) -> int:
        """The number of discrete actions."""

    def collect_episodes(
        self, create_actor: Callable[[int], Actor], episode_count: int, rng: np.random.Generator
    ) -> Episodes:
        """Collect `episode_count` episodes with the policy `create_actor(batch_size)`, seeded from `rng`."""

    def load_episodes(self, reference: Reference, episode_count: int, rng: np.random.Generator) -> Episodes:
        """Read the .npz file `reference`, or collect `episode_count` episodes with the trained run `reference`."""


# Optional protocols: the framework calls them on any shaper or vector environment that implements them.


@runtime_checkable
class SuccessStore(Protocol):
    """A reward shaper that stores successful episodes."""

    def discard_ranked_successes(self) -> None:
        """Discard the successes that `goal_or_top` selected by rank, now that the environment reports a flag."""


@runtime_checkable
class PrototypeScorer(Protocol):
    """A reward shaper that scores observations against H prototypes, and rewards scores above `score_floor`."""

    score_floor: float

    @property
    def frozen(self) -> Tensor:
        """(H,): whether each prototype's buffers are frozen."""

    def score_observations(self, observations: Tensor) -> Tensor:
        """Map observations (N, ...) to scores (N, H) on the CPU."""

    def get_stored_episodes(self) -> tuple[list[Tensor], list[Tensor]] | None:
        """Return the observations of the latest successes and failures, or None before the prototypes are trained."""


@runtime_checkable
class WarmStartHook(Protocol):
    def finish_warm_start(self, is_loaded: bool) -> None:
        """Called before a new run's first update. `is_loaded` is True if `init_from` provided this shaper's state."""


@runtime_checkable
class BufferPrefill(Protocol):
    def prefill_buffers(self, collect_batch: Callable[[], Episodes], frozen: bool) -> None:
        """Fill the buffers from `collect_batch()`, for timing. With `frozen`, enter the most expensive state."""


@runtime_checkable
class StatefulVectorEnv(Protocol):
    """A vector environment whose wrappers keep state across batches, such as running statistics.

    `reports_success` becomes True once `info["is_success"]` is known to be set. `observation_format` describes how raw
    observations are converted.
    """

    reports_success: bool
    observation_format: ObservationFormat

    def enter_batch(self, seed: int) -> AbstractContextManager[None]:
        """Return a context manager that seeds the global generators with `seed` while one batch is collected."""

    def build_new_instance(self) -> Any:
        """Return a vector environment with the same settings, in its initial state."""

    def state_dict(self) -> dict[str, Any]:
        """Return the state of every copy and its wrappers."""

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the `state_dict` of a vector environment with the same settings."""

    def load_wrapper_state(self, state: dict[str, Any], frozen: bool) -> None:
        """Restore only the wrappers, from a `state` of any batch size. With `frozen`, stop updating them."""
