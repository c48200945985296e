"""The training loop: Algorithm 1 of the paper."""

import math
import time
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv

from conspec_repro.episodes import Episodes
from conspec_repro.errors import DivergenceError, UserError
from conspec_repro.interfaces import (
    AgentNetwork,
    Backbone,
    Dataset,
    Metrics,
    RewardShaper,
    StatefulComponent,
    StatefulVectorEnv,
    SuccessStore,
)
from conspec_repro.runs.metrics import FIRST_COLUMNS
from conspec_repro.training.collectors import collect_episodes

LOOP_METRIC_NAMES = ["successes", "policy_held"]


@dataclass
class TrainingCounters:
    update: int = 0
    env_steps: int = 0
    successes: int = 0
    rewarded: bool = False  # whether any training episode had a non-zero reward


@dataclass
class Trainer:
    envs: VectorEnv
    backbone: Backbone
    shapers: dict[str, RewardShaper]
    rngs: dict[str, np.random.Generator]  # by stream name
    skip_silent_batches: bool
    hold_backbone: bool = False
    dataset: Dataset | None = None  # an offline backbone's training data; its own episodes only evaluate it
    auxiliary: StatefulComponent | None = None  # updated by the backbone
    counters: TrainingCounters = field(default_factory=TrainingCounters)
    phase_seconds: tuple[float, float] = (0, 0)  # of shaping and of learning, in the latest update

    def update(self) -> Metrics:
        """Collect one batch of episodes and learn from it."""
        env_seed, torch_seed = self.rngs["loop"].integers(2**31, size=2).tolist()
        torch.manual_seed(torch_seed)  # makes dropout in any component reproducible after a resume
        may_discover_flag = isinstance(self.envs, StatefulVectorEnv) and not self.envs.reports_success
        episodes = collect_episodes(self.envs, self.backbone.actor(self.envs.num_envs), env_seed)
        if may_discover_flag and episodes.success is not None and not self.dataset:
            self._discard_ranked_successes()
        metrics = self._update_counters(episodes)
        if self.dataset:
            episodes = self.dataset.sample_episodes()
        self.counters.rewarded |= bool(episodes.rewards.any())
        rewards = self.backbone.scale_rewards(episodes.rewards)
        shaping_start = time.perf_counter()
        for key, shaper in self.shapers.items():
            rewards, shaper_metrics = shaper.shape(episodes, rewards)
            _add_metrics(metrics, shaper_metrics, shaper, _get_metric_prefix(key))
        # Without rewards, normalised advantages are critic noise, which would reduce the policy's entropy.
        hold_policy = self.skip_silent_batches and not (self.counters.rewarded and rewards.any())
        hold_policy |= any(shaper.holds_policy for shaper in self.shapers.values())
        learning_start = time.perf_counter()
        if not self.hold_backbone:
            _add_metrics(metrics, self.backbone.update(episodes, rewards, hold_policy), self.backbone)
        self.phase_seconds = learning_start - shaping_start, time.perf_counter() - learning_start
        if non_finite := [name for name, value in metrics.items() if not math.isfinite(value)]:
            names = ", ".join(non_finite)
            raise DivergenceError(f"Training diverged at update {self.counters.update}: {names} not finite.")
        return metrics | {"policy_held": int(hold_policy or self.hold_backbone)}

    @property
    def components(self) -> dict[str, StatefulComponent]:
        return {"backbone": self.backbone, **self.shapers} | ({"auxiliary": self.auxiliary} if self.auxiliary else {})

    @property
    def network(self) -> AgentNetwork:
        if not isinstance(network := getattr(self.backbone, "network", None), AgentNetwork):
            raise UserError("This requires a backbone with the capability 'representation'.")
        return network

    @property
    def metric_names(self) -> list[str]:
        return LOOP_METRIC_NAMES + [
            _get_metric_prefix(key) + name
            for key, component in self.components.items()
            for name in component.metric_names
        ]

    def reseed_actions(self, rng: np.random.Generator) -> None:
        """Reseed action sampling from `rng`, so that it is independent of the samples that training would draw."""
        self.rngs["backbone"].bit_generator.state = np.random.default_rng(rng.integers(2**63)).bit_generator.state

    def load_wrapper_state(self, checkpoint: dict[str, Any], frozen: bool = False) -> None:
        """Restore the environment's wrappers from any run's `checkpoint`. With `frozen`, stop updating them."""
        if isinstance(self.envs, StatefulVectorEnv) and "environment" in checkpoint:
            self.envs.load_wrapper_state(checkpoint["environment"], frozen)

    def _discard_ranked_successes(self) -> None:
        """Handle the first success flag of a run. All earlier episodes were failures, whatever their rank."""
        for shaper in self.shapers.values():
            if isinstance(shaper, SuccessStore):
                shaper.discard_ranked_successes()

    def _update_counters(self, episodes: Episodes) -> Metrics:
        counters = self.counters
        counters.update += 1
        counters.env_steps += int(episodes.lengths.sum())
        if self.dataset and counters.update == 1:
            counters.env_steps += int(self.dataset.episodes.lengths.sum())
        metrics = {"update": counters.update, "env_steps": counters.env_steps, "return": episodes.returns.mean().item()}
        if episodes.success is not None:
            successes = int(episodes.success.sum())
            counters.successes += successes
            metrics |= {"success": successes / len(episodes), "successes": counters.successes}
        return metrics

    def state_dict(self) -> dict[str, Any]:
        state = {
            "totals": asdict(self.counters),
            "rngs": {name: rng.bit_generator.state for name, rng in self.rngs.items()},
            "learners": {name: component.state_dict() for name, component in self.components.items()},
        }
        if isinstance(self.envs, StatefulVectorEnv):
            return state | {"environment": self.envs.state_dict()}
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.counters = TrainingCounters(**state["totals"])
        for name, rng in self.rngs.items():
            rng.bit_generator.state = state["rngs"][name]
        for name, component in self.components.items():
            component.load_state_dict(state["learners"][name])
        if isinstance(self.envs, StatefulVectorEnv):
            self.envs.reports_success |= self.counters.successes > 0
            if "environment" in state:
                self.envs.load_state_dict(state["environment"])


def _get_metric_prefix(component_key: str) -> str:
    """The metrics of the stacked shaper `shapers.NAME` start with `NAME.`, so that no two shapers share a name."""
    group, _, name = component_key.partition(".")
    return f"{name}." if group == "shapers" else ""


def _add_metrics(
    metrics: Metrics, new_metrics: dict[str, Any], component: StatefulComponent, name_prefix: str = ""
) -> None:
    """Add the `new_metrics` of `component` to `metrics` as Python numbers. A user's class may return tensors."""
    prefix = f"{type(component).__name__}'s metric"
    for name, value in new_metrics.items():
        if not (isinstance(name, str) and name and name.isprintable()):
            raise UserError(f"{prefix} name {name!r} must be one line of text.")
        name = name_prefix + name
        if name in metrics or name in FIRST_COLUMNS or name in LOOP_METRIC_NAMES:
            raise UserError(f"{prefix} {name!r} is already logged by another component or the training loop.")
        try:
            number = value.item() if hasattr(value, "item") else value
            metrics[name] = int(number) if isinstance(number, int) else float(number)
        except (TypeError, ValueError, RuntimeError):
            raise UserError(f"{prefix} {name!r} must be a scalar, got {type(value).__name__}.") from None
