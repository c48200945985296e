"""An extension of ConSpec: behaviour cloning on the stored successes while there are too few to train prototypes."""

from collections import deque
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from conspec_repro.credit.conspec.settings import ConSpecSettings, ImitationSettings
from conspec_repro.credit.conspec.success import find_successes, select_successes
from conspec_repro.episodes import Episodes
from conspec_repro.interfaces import AgentNetwork, BuildContext, Metrics
from conspec_repro.networks.distributions import ActionDistribution, create_distribution
from conspec_repro.networks.optimiser import Adam

MAX_GRAD_NORM = 0.5


def compute_imitation_loss(
    distribution: ActionDistribution, logits: Tensor, actions: Tensor, entropy_weight: float
) -> Tensor:
    """Return the mean of -log π(a) - entropy_weight * H(π), for `logits` (N, P) and `actions` (N, ...)."""
    log_probs, entropies = distribution.evaluate_actions(logits, actions)
    return -(log_probs + entropy_weight * entropies).mean()


class Imitation:
    """A shaper that returns the rewards unchanged, and suspends the backbone's policy update while it clones."""

    metric_names: tuple[str, ...] = ("imitation_loss",)

    def __init__(
        self, settings: ImitationSettings, conspec: ConSpecSettings, network: AgentNetwork, context: BuildContext
    ) -> None:
        self.settings, self.conspec, self.network, self.rng = settings, conspec, network, context.rng
        self.distribution = create_distribution(context.action_space)
        self.optimiser = Adam(network.parameters(), settings.lr, eps=conspec.adam_eps)
        self.successes: deque[dict[str, Tensor]] = deque(maxlen=conspec.buffer_size)
        self.updates_since_success = 0

    @property
    def holds_policy(self) -> bool:
        has_timed_out = self.settings.patience is not None and self.updates_since_success >= self.settings.patience
        return len(self.successes) < self.conspec.buffer_size or has_timed_out

    def store_successes(self, episodes: Episodes, indices: list[int]) -> None:
        series = {"observations": episodes.observations, "actions": episodes.actions}
        series |= {name: episodes.recorded[name] for name in self.network.recorded_inputs}
        for index in indices:
            length = episodes.lengths[index]
            self.successes.append({name: values[:length, index].clone() for name, values in series.items()})

    def discard_ranked_successes(self) -> None:
        if self.conspec.success == "goal_or_top":
            self.successes.clear()

    def prefill_buffers(self, collect_batch: Callable[[], Episodes], frozen: bool) -> None:
        self.store_successes(collect_batch(), [0] * self.conspec.buffer_size)

    def shape(self, episodes: Episodes, rewards: Tensor) -> tuple[Tensor, Metrics]:
        new_indices = select_successes(find_successes(episodes, self.conspec), self.conspec)
        self.store_successes(episodes, new_indices)
        self.updates_since_success = 0 if new_indices else self.updates_since_success + 1
        if not (self.holds_policy and self.successes):
            return rewards, {}
        transitions = {name: torch.cat([success[name] for success in self.successes]) for name in self.successes[0]}
        losses = [self._train_minibatch(transitions) for _ in range(self.settings.steps)]
        return rewards, {"imitation_loss": torch.stack(losses).mean().item()}

    def _train_minibatch(self, transitions: dict[str, Tensor]) -> Tensor:
        """Train on single steps from a zero hidden state. With histories, the network overfits the few episodes."""
        indices = self.rng.permutation(len(transitions["actions"]))[: self.settings.sample_size]
        sample = {name: torch.from_numpy(values.numpy().take(indices, 0))[None] for name, values in transitions.items()}
        observations, actions = sample.pop("observations"), sample.pop("actions")
        lengths = torch.zeros(len(indices), dtype=torch.long)  # episodes that consist of one observation
        rewards = torch.zeros(0, len(indices))
        episodes = Episodes(observations, actions[:0], rewards, lengths, lengths.bool(), recorded=sample)
        logits = self.network.compute_representation(episodes).logits[0]
        loss = compute_imitation_loss(
            self.distribution, logits, actions[0].to(logits.device), self.settings.entropy_weight
        )
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step(MAX_GRAD_NORM)
        return loss.detach()

    def state_dict(self) -> dict[str, Any]:
        state = {"optimiser": self.optimiser.state_dict(), "successes": tuple(self.successes)}
        return state | {"drought": self.updates_since_success}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimiser.load_state_dict(state["optimiser"])
        self.successes = deque(state["successes"], self.conspec.buffer_size)
        self.updates_since_success = state["drought"]
