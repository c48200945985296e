"""PPO's update, in minibatches of whole episodes or of single steps."""

import numpy as np
import torch
from torch import Tensor

from conspec_repro.backbones.ppo.loss import Targets, compute_surrogate_loss
from conspec_repro.backbones.ppo.network import ActorCritic
from conspec_repro.backbones.ppo.settings import PPOSettings
from conspec_repro.episodes import Episodes
from conspec_repro.interfaces import Actor, Auxiliary, BuildContext, Metrics
from conspec_repro.networks.deduplication import deduplicate_steps, select_episodes
from conspec_repro.networks.distributions import DiagonalGaussian, create_distribution
from conspec_repro.networks.optimiser import Adam, NetworkCheckpointMixin
from conspec_repro.returns import compute_gae


class PPO(NetworkCheckpointMixin):
    metric_names: tuple[str, ...] = ("entropy", "policy_loss", "value_loss", "grad_norm")
    auxiliary: Auxiliary | None = None

    def __init__(self, settings: PPOSettings, context: BuildContext) -> None:
        self.settings, self.rng, self.device = settings, context.rng, context.device
        self.discount = settings.discount
        self.reward_scale = settings.reward_scale
        self.network = ActorCritic(context, settings.width, settings.recurrent).to(self.device)
        self.optimiser = Adam(self.network.parameters(), settings.lr, eps=settings.adam_eps)
        self.distribution = create_distribution(context.action_space)
        is_continuous = isinstance(self.distribution, DiagonalGaussian)
        entropy_weight = settings.continuous_entropy_weight if is_continuous else settings.entropy_weight
        self._loss_weights = torch.tensor([1, settings.value_weight, -entropy_weight], device=self.device)

    def actor(self, batch_size: int) -> Actor:
        step = self.network.build_step_function(batch_size)

        def act(observations: np.ndarray, rewards: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
            outputs = step(observations)
            logits = outputs[:, :-1]
            return self.distribution.sample_actions(logits, self.rng), {"logits": logits, "values": outputs[:, -1]}

        return act

    def scale_rewards(self, rewards: Tensor) -> Tensor:
        return rewards * self.settings.reward_scale

    def update(self, episodes: Episodes, rewards: Tensor, hold_policy: bool) -> Metrics:
        log_probs, entropies = self.distribution.evaluate_actions(episodes.recorded["logits"][:-1], episodes.actions)
        metrics = {"entropy": entropies[episodes.mask].mean().item()}
        if hold_policy and not self.auxiliary:
            return metrics
        targets = Targets(*(target.to(self.device) for target in self._compute_targets(episodes, rewards, log_probs)))
        if self.auxiliary:
            episodes = self.auxiliary.prepare_targets(episodes, rewards)
        else:
            observations, index = deduplicate_steps(episodes.observations[:-1].to(self.device))
            if self.settings.minibatch_steps and not self.settings.recurrent:  # each step becomes a sequence
                mask = episodes.mask.to(self.device)
                index, targets = index[mask][None], Targets(*(target[mask][None] for target in targets))
        sequence_count = targets.mask.shape[1]
        minibatch_count = self.settings.minibatches
        if self.settings.minibatch_steps:
            minibatch_count = max(minibatch_count, int(episodes.lengths.sum()) // self.settings.minibatch_steps)
        minibatch_stats = []
        for _ in range(self.settings.epochs):
            order = torch.from_numpy(self.rng.permutation(sequence_count))
            for indices in order.tensor_split(min(minibatch_count, sequence_count)):
                device_indices = indices.to(self.device, non_blocking=True)
                minibatch = Targets(*(target.index_select(1, device_indices) for target in targets))
                if self.auxiliary:
                    stats = self._train_with_auxiliary(self.auxiliary, episodes.select(indices), minibatch, hold_policy)
                else:
                    stats = self._train_minibatch(*select_episodes(observations, index, device_indices), minibatch)
                minibatch_stats.append(stats)
        policy_loss, value_loss, _, grad_norm = torch.stack(minibatch_stats).mean(0).tolist()
        if self.auxiliary:
            metrics |= self.auxiliary.pop_metrics()
        if not hold_policy:
            metrics |= {"policy_loss": policy_loss, "value_loss": value_loss}
        return metrics | {"grad_norm": grad_norm}

    def _compute_targets(self, episodes: Episodes, rewards: Tensor, log_probs: Tensor) -> Targets:
        values = episodes.recorded["values"]
        advantages = compute_gae(
            rewards, values, episodes.lengths, episodes.terminated, self.discount, self.settings.gae_lambda
        )
        std, mean = torch.std_mean(advantages[episodes.mask], correction=0)
        return Targets(
            actions=episodes.actions,
            log_probs=log_probs,
            values=values[:-1],
            advantages=(advantages - mean) / (std + 1e-5),
            returns=advantages + values[:-1],
            mask=episodes.mask.to(values.dtype),
        )

    def _train_minibatch(self, observations: Tensor, index: Tensor, targets: Targets) -> Tensor:
        """Take one gradient step. Return the three loss terms and the gradient norm (4,)."""
        outputs = self.network(observations, index)
        terms, loss = compute_surrogate_loss(
            self.distribution, outputs, targets, self.settings.clip, self._loss_weights
        )
        self.optimiser.zero_grad()
        loss.backward()
        return torch.cat([terms, self.optimiser.step(self.settings.max_grad_norm)[None]])

    def _train_with_auxiliary(
        self, auxiliary: Auxiliary, episodes: Episodes, minibatch: Targets, hold_policy: bool
    ) -> Tensor:
        """Like `_train_minibatch`, with the auxiliary loss added."""
        representation = self.network.compute_representation(episodes)
        auxiliary_loss = auxiliary.compute_loss(episodes, representation)
        outputs = torch.cat([representation.logits, representation.values[..., None]], 2)[:-1]
        targets = Targets(*(target[: len(outputs)] for target in minibatch))
        terms, loss = compute_surrogate_loss(
            self.distribution, outputs, targets, self.settings.clip, self._loss_weights
        )
        self.optimiser.zero_grad()
        (auxiliary_loss if hold_policy else auxiliary_loss + loss).backward()
        grad_norm = self.optimiser.step(self.settings.max_grad_norm)
        auxiliary.step()
        return torch.cat([terms, grad_norm[None]])
