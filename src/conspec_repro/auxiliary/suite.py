"""A run's auxiliary objectives, as one component with a separate optimiser."""

import dataclasses
from typing import Any, cast

import torch
from torch import Tensor, nn

from conspec_repro.auxiliary.objective import Objective, ObjectiveContext, TransitionBatch
from conspec_repro.auxiliary.registry import load_objectives
from conspec_repro.auxiliary.settings import AuxiliarySettings
from conspec_repro.episodes import Episodes
from conspec_repro.errors import name_action_space_errors
from conspec_repro.interfaces import Backbone, BuildContext, Metrics, Representation, RepresentationBackbone
from conspec_repro.networks.optimiser import Adam


def attach_suite(settings: AuxiliarySettings, context: BuildContext, backbone: Backbone) -> "AuxiliarySuite":
    agent = cast(RepresentationBackbone, backbone)
    assert context.action_space is not None
    objective_context = ObjectiveContext(
        agent.network,
        agent.discount,
        agent.reward_scale,
        context.observation_shape,
        context.action_space,
        settings.head_width,
        context.rng,
    )
    agent.auxiliary = suite = AuxiliarySuite(settings, objective_context, context.device)
    return suite


class AuxiliarySuite:
    """A backbone calls `prepare_targets` once per update, and `compute_loss` and `step` at each gradient step."""

    def __init__(self, settings: AuxiliarySettings, context: ObjectiveContext, device: torch.device) -> None:
        self.context = context
        classes = load_objectives()
        self.objectives: dict[str, Objective] = {}
        for name, values in settings.objectives.items():
            with name_action_space_errors(f"auxiliary={name}"):
                self.objectives[name] = classes[name](values, context)
        self.heads = nn.ModuleDict(self.objectives).to(device)
        trainable = [parameter for parameter in self.heads.parameters() if parameter.requires_grad]
        self.optimiser = Adam(trainable, settings.lr)
        self.metric_names = (*(f"{name}_auxiliary_loss" for name in self.objectives), "feature_variance")
        self._measurements: list[Tensor] = []

    @torch.no_grad()
    def prepare_targets(self, episodes: Episodes, shaped_rewards: Tensor) -> Episodes:
        recorded = {name: episodes.recorded[name] for name in self.context.network.recorded_inputs}
        for objective in self.objectives.values():
            recorded |= objective.prepare_targets(episodes, shaped_rewards)
        return dataclasses.replace(episodes, recorded=recorded)

    def compute_loss(self, episodes: Episodes, representation: Representation) -> Tensor:
        """Return the weighted sum of the objectives' losses on a minibatch of the prepared `episodes`."""
        batch = TransitionBatch.from_episodes(episodes, representation, self.context.reward_scale)
        losses = torch.stack([objective(batch) for objective in self.objectives.values()])
        variance = representation.recurrent[:-1].detach()[batch.mask].var(0, correction=0).mean()  # 0 if φ collapses
        self._measurements.append(torch.cat([losses.detach(), variance[None]]))
        return losses @ losses.new_tensor([objective.settings.weight for objective in self.objectives.values()])

    def step(self) -> None:
        self.optimiser.step()
        self.optimiser.zero_grad()

    def pop_metrics(self) -> Metrics:
        measurements, self._measurements = self._measurements, []
        return dict(zip(self.metric_names, torch.stack(measurements).mean(0).tolist(), strict=True))

    def state_dict(self) -> dict[str, Any]:
        return {"heads": self.heads.state_dict(), "optimiser": self.optimiser.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.heads.load_state_dict(state["heads"])
        self.optimiser.load_state_dict(state["optimiser"])
