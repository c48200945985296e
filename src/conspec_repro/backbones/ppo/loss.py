"""PPO's loss. For `Discrete` actions on the CPU, a kernel computes its gradient in place of 80 torch operations."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from conspec_envs.compilation import compile_kernel
from conspec_repro.networks.distributions import ActionDistribution, Categorical
from conspec_repro.networks.inference import supports_cpu_kernels


class Targets(NamedTuple):
    """The quantities that are constant during one update. Each is (T, B), and `actions` (T, B, ...)."""

    actions: Tensor
    log_probs: Tensor
    values: Tensor
    advantages: Tensor  # normalised
    returns: Tensor
    mask: Tensor


def compute_ppo_losses(distribution: ActionDistribution, outputs: Tensor, targets: Targets, clip: float) -> Tensor:
    """Return the masked means (3,) of the policy loss, clipped value loss and entropy. `outputs` is (T, B, P + 1)."""
    log_probs, entropies = distribution.evaluate_actions(outputs[..., :-1], targets.actions)
    values = outputs[..., -1]
    ratio = ((log_probs - targets.log_probs) * targets.mask).exp()  # on padding, it could overflow
    policy_losses = -torch.minimum(ratio * targets.advantages, ratio.clamp(1 - clip, 1 + clip) * targets.advantages)
    clipped_values = targets.values + (values - targets.values).clamp(-clip, clip)
    value_losses = 0.5 * torch.maximum((values - targets.returns).square(), (clipped_values - targets.returns).square())
    terms = torch.stack([policy_losses, value_losses, entropies])
    return (terms * targets.mask).sum((1, 2)) / targets.mask.sum()


def compute_surrogate_loss(
    distribution: ActionDistribution, outputs: Tensor, targets: Targets, clip: float, weights: Tensor
) -> tuple[Tensor, Tensor]:
    """Return `compute_ppo_losses` (3,), and a scalar with the gradient of their dot product with `weights` (3,)."""
    if isinstance(distribution, Categorical) and supports_cpu_kernels(outputs):
        arrays = (tensor.numpy() for tensor in (outputs.detach().contiguous(), *targets, weights))
        terms, gradient = map(torch.from_numpy, _differentiate_loss(*arrays, clip))
        return terms, outputs.flatten() @ gradient.flatten()
    terms = compute_ppo_losses(distribution, outputs, targets, clip)
    return terms.detach(), terms @ weights


@compile_kernel(error_model="numpy")
def _differentiate_loss(
    outputs: np.ndarray,
    actions: np.ndarray,
    old_log_probs: np.ndarray,
    old_values: np.ndarray,
    advantages: np.ndarray,
    returns: np.ndarray,
    mask: np.ndarray,
    weights: np.ndarray,
    clip: float,
) -> tuple[np.ndarray, np.ndarray]:
    action_count, step_count = outputs.shape[2] - 1, mask.sum()
    policy_weight, value_weight, entropy_weight = (
        weights[0] / step_count,
        weights[1] / step_count,
        weights[2] / step_count,
    )
    terms, gradient = np.zeros(3), np.zeros_like(outputs)
    exponentials = np.empty(action_count, np.float32)
    for t in range(mask.shape[0]):
        for b in range(mask.shape[1]):
            if not mask[t, b]:
                continue
            max_logit, total, weighted_total = outputs[t, b, 0], np.float32(0), np.float32(0)
            for action in range(1, action_count):
                max_logit = max(max_logit, outputs[t, b, action])
            for action in range(action_count):
                exponentials[action] = np.exp(outputs[t, b, action] - max_logit)
                total += exponentials[action]
                weighted_total += exponentials[action] * (outputs[t, b, action] - max_logit)
            log_total = np.log(total)
            entropy = log_total - weighted_total / total

            ratio = np.exp(outputs[t, b, actions[t, b]] - max_logit - log_total - old_log_probs[t, b])
            objective, clipped_objective = (
                ratio * advantages[t, b],
                min(max(ratio, 1 - clip), 1 + clip) * advantages[t, b],
            )
            is_clipped = abs(ratio - 1) > clip and clipped_objective < objective
            grad_log_prob = 0 if is_clipped else -policy_weight * objective
            for action in range(action_count):
                log_prob = outputs[t, b, action] - max_logit - log_total
                probability = exponentials[action] / total
                gradient[t, b, action] = -probability * (grad_log_prob + entropy_weight * (log_prob + entropy))
            gradient[t, b, actions[t, b]] += grad_log_prob
            terms[0] -= clipped_objective if is_clipped else objective

            value_change = outputs[t, b, action_count] - old_values[t, b]
            error = outputs[t, b, action_count] - returns[t, b]
            clipped_error = old_values[t, b] + min(max(value_change, -clip), clip) - returns[t, b]
            is_clipped = abs(value_change) > clip and abs(clipped_error) > abs(error)
            gradient[t, b, action_count] = 0 if is_clipped else value_weight * error
            terms[1] += 0.5 * (clipped_error if is_clipped else error) ** 2
            terms[2] += entropy
    for index in range(3):
        terms[index] /= step_count
    return terms.astype(np.float32), gradient
