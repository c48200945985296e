"""RMA's update: one step of advantage actor-critic per batch, with reconstruction losses and a read penalty."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from conspec_repro.backbones.rma.network import AgentOutputs, MemoryAgent
from conspec_repro.backbones.rma.settings import RMASettings
from conspec_repro.episodes import Episodes
from conspec_repro.interfaces import Actor, Auxiliary, BuildContext, Metrics
from conspec_repro.networks.distributions import compute_entropy, sample_actions
from conspec_repro.networks.optimiser import Adam, NetworkCheckpointMixin
from conspec_repro.returns import compute_gae


def compute_actor_critic_terms(logits: Tensor, values: Tensor, actions: Tensor, returns: Tensor) -> dict[str, Tensor]:
    """Return the unweighted per-step loss terms (T, B) by metric name. `logits` is (T, B, A), the rest (T, B)."""
    log_probs = logits.movedim(-1, 0).contiguous().log_softmax(0)
    errors = returns - values
    return {
        "policy_loss": -log_probs.gather(0, actions[None])[0] * errors.detach(),
        "value_loss": 0.5 * errors.square(),
        "entropy": compute_entropy(log_probs),
    }


def compute_reconstruction_terms(
    images: Tensor, observations: Tensor, decoded: Tensor, history: Tensor
) -> dict[str, Tensor]:
    """Return the per-step loss terms (T, B). `decoded` and `history` (T, B, A + 1) are the last action and reward."""
    if observations.dtype == torch.uint8:
        errors = functional.binary_cross_entropy_with_logits(images, observations / 255, reduction="none")
    else:
        errors = 0.5 * (images - observations).square()
    decoded, history = decoded.movedim(-1, 0).contiguous(), history.movedim(-1, 0)
    return {
        "image_loss": errors.flatten(2).mean(2),
        "action_loss": -(decoded[:-1].log_softmax(0) * history[:-1]).sum(0),
        "reward_loss": 0.5 * (decoded[-1] - history[-1]).square(),
    }


class RMA(NetworkCheckpointMixin):
    auxiliary: Auxiliary | None = None

    def __init__(self, settings: RMASettings, context: BuildContext) -> None:
        self.settings, self.rng, self.device = settings, context.rng, context.device
        self.discount, self.action_count = settings.discount, context.action_count
        self.reward_scale = settings.reward_scale
        self.network = MemoryAgent(settings, context).to(self.device)
        betas = settings.adam_beta1, settings.adam_beta2
        self.optimiser = Adam(self.network.parameters(), settings.lr, betas, settings.adam_eps)
        self.loss_weights = {
            "entropy": -settings.entropy_weight,
            "policy_loss": 1,
            "value_loss": settings.value_weight,
            "image_loss": settings.image_weight,
            "action_loss": settings.action_weight,
            "reward_loss": settings.reward_weight,
            "read_loss": settings.read_weight,
        }
        self.metric_names: tuple[str, ...] = (*self.loss_weights, "grad_norm")

    def actor(self, batch_size: int) -> Actor:
        step, actions = self.network.build_step_function(batch_size), np.zeros(batch_size, np.int64)
        one_hot = np.eye(self.action_count, self.action_count + 1, dtype=np.float32)

        def act(observations: np.ndarray, rewards: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
            nonlocal actions
            history = one_hot[actions]
            history[:, -1] = self.scale_rewards(rewards)
            logits, values, read = step(observations, history)
            actions = sample_actions(logits, self.rng)
            reads = {"read_rows": read.rows, "read_weights": read.weights, "read_strengths": read.strengths}
            return actions, {"logits": logits, "values": values, "history": history} | reads

        return act

    def scale_rewards(self, rewards: Any) -> Any:
        return rewards * self.settings.reward_scale

    def update(self, episodes: Episodes, rewards: Tensor, hold_policy: bool) -> Metrics:
        """With `hold_policy`, only the reconstruction, read and auxiliary losses are minimised."""
        network, observations = self.network, episodes.observations[:-1].to(self.device)
        history, mask = episodes.recorded["history"][:-1].to(self.device), episodes.mask.to(self.device)
        losses = []
        if self.auxiliary:  # the objectives also need the final observation
            outputs = network(episodes.observations, episodes.recorded["history"].to(self.device))
            auxiliary_loss = self.auxiliary.compute_loss(
                self.auxiliary.prepare_targets(episodes, rewards), outputs.representation
            )
            losses.append(auxiliary_loss * mask.sum() / len(episodes))
            outputs = AgentOutputs(*(output[:-1] for output in outputs))
        else:
            outputs = network(observations, history)
        images = network.image_decoder(outputs.latents.flatten(0, 1)).unflatten(0, mask.shape)
        decoded = network.history_decoder(outputs.latents)
        terms = compute_reconstruction_terms(images, observations, decoded, history)
        terms["read_loss"] = outputs.strengths.clamp(min=self.settings.read_tolerance).sum(-1)
        if hold_policy:
            terms["entropy"] = compute_entropy(outputs.logits.detach().movedim(-1, 0).log_softmax(0))
        else:
            terms |= self._compute_policy_terms(outputs, episodes, rewards)
        sums = (torch.stack(list(terms.values())) * mask).sum((1, 2))
        self.optimiser.zero_grad()
        # Summed over time, and averaged over the episodes.
        losses.append(sums @ (sums.new_tensor([self.loss_weights[name] for name in terms]) / len(episodes)))
        torch.autograd.backward(losses)
        grad_norm = self.optimiser.step()
        metrics = dict(zip(terms, (sums / mask.sum()).tolist(), strict=True)) | {"grad_norm": grad_norm.item()}
        if self.auxiliary:
            self.auxiliary.step()
            metrics |= self.auxiliary.pop_metrics()
        return metrics

    def _compute_policy_terms(self, outputs: AgentOutputs, episodes: Episodes, rewards: Tensor) -> dict[str, Tensor]:
        limit, values = self.settings.gradient_clamp, episodes.recorded["values"]
        for output in (outputs.logits, outputs.values):
            output.register_hook(lambda grad: grad.clamp(-limit, limit))
        # The λ-return, with λ = γ.
        advantages = compute_gae(rewards, values, episodes.lengths, episodes.terminated, self.discount, self.discount)
        returns = (values[:-1] + advantages).to(self.device)
        return compute_actor_critic_terms(outputs.logits, outputs.values, episodes.actions.to(self.device), returns)
