"""CURL (Srinivas et al. 2020): two augmentations of a frame must match each other, and no other frame."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from conspec_repro.auxiliary.objective import Objective, TransitionBatch
from conspec_repro.auxiliary.objective_settings import CurlSettings
from conspec_repro.networks.deduplication import deduplicate_rows
from conspec_repro.networks.encoder_settings import MIN_IMAGE_SIDE


def augment_observations(observations: np.ndarray, shift: float, noise: float, rng: np.random.Generator) -> np.ndarray:
    """Shift large images by up to the fraction `shift` of a side. Add Gaussian `noise` to small images and vectors."""
    if observations.ndim == 4 and min(observations.shape[1:3]) >= MIN_IMAGE_SIDE:
        count, rows, columns, _ = observations.shape
        indices = []
        for side in (rows, columns):
            offsets = rng.integers(-round(shift * side), round(shift * side) + 1, (count, 1))
            indices.append((np.arange(side) + offsets).clip(0, side - 1))
        return observations[np.arange(count)[:, None, None], indices[0][:, :, None], indices[1][:, None]]
    perturbation = noise * rng.standard_normal(observations.shape, np.float32)
    if observations.dtype == np.uint8:
        return (observations + 255 * perturbation).round().clip(0, 255).astype(np.uint8)
    return observations + perturbation


class Curl(Objective[CurlSettings], names=["curl"]):
    """Cross-entropy of the logits q_i W k_j, with label j = i. The key encoder is an EMA of the backbone's encoder."""

    def build(self) -> None:
        self.key_encoder = copy.deepcopy(self.context.network.encoder).requires_grad_(False)
        self.bilinear = nn.Parameter(torch.eye(self.width))

    def forward(self, batch: TransitionBatch) -> Tensor:
        settings, encoder, rng = self.settings, self.context.network.encoder, self.context.rng
        frames, _ = deduplicate_rows(batch.episodes.observations[batch.sample_indices(settings.sample_size, rng)])
        views = [augment_observations(frames.numpy(), settings.shift, settings.noise, rng) for _ in range(2)]
        query_view, key_view = (torch.from_numpy(view).to(self.bilinear.device) for view in views)
        with torch.no_grad():
            for target, online in zip(self.key_encoder.parameters(), encoder.parameters(), strict=True):
                target.lerp_(online, settings.key_rate)
            keys = self.key_encoder(key_view)
        logits = encoder(query_view) @ self.bilinear @ keys.T
        return nn.functional.cross_entropy(logits, torch.arange(len(logits), device=logits.device))
