"""Section 2.1: the encoder f, the projection g, the prototypes h, and the scores s = cos(h, g(f(o)))."""

from collections import OrderedDict

import numpy as np
import torch
from torch import Tensor, nn

from conspec_repro.credit.conspec.settings import ConSpecSettings
from conspec_repro.networks.inference import StepFunction, get_step_function, prefers_cpu_kernels
from conspec_repro.networks.linear import Linear, build_affine_function

MIN_NORM = 1e-8
CHUNK_SIZE = 1024  # observations per forward pass, so that their activations fit the cache


class Prototypes(nn.Module):
    def __init__(self, encoder: nn.Module, encoder_width: int, settings: ConSpecSettings) -> None:
        super().__init__()
        width = settings.projection_width
        self.encoder = encoder
        self.projections = nn.ModuleList(
            # The layers' names are those in checkpoints.
            nn.Sequential(
                OrderedDict(
                    {
                        "0": Linear(encoder_width, width, bias=False, relu=True),
                        "2": Linear(width, width, bias=False, relu=settings.projection_output_relu),
                    }
                )
            )
            for _ in range(1 if settings.projection == "shared" else settings.prototypes)
        )
        self.vectors = nn.Parameter(torch.randn(settings.prototypes, width))

    def forward(self, observations: Tensor) -> Tensor:
        """Map `observations` (N, ...) to scores (N, H)."""
        embeddings = self.encoder(observations.to(self.vectors.device))
        directions = nn.functional.normalize(self.vectors).chunk(len(self.projections))
        scores = []
        for projection, unit_vectors in zip(self.projections, directions, strict=True):
            projected = projection(embeddings)
            scores.append(projected @ unit_vectors.T / projected.norm(dim=1, keepdim=True).clamp(min=MIN_NORM))
        return torch.cat(scores, 1)

    @torch.no_grad()
    def score(self, observations: Tensor) -> Tensor:
        """Like `forward`, but in chunks and without gradients."""
        if not prefers_cpu_kernels(self.vectors):
            return torch.cat([self(chunk) for chunk in observations.split(CHUNK_SIZE)])
        compute_scores = self.build_step_function()
        scores = [compute_scores(chunk.numpy()) for chunk in observations.split(CHUNK_SIZE)]
        return torch.from_numpy(np.concatenate(scores))

    def build_step_function(self) -> StepFunction:
        """Return `forward` on NumPy arrays, with the weights packed once for all chunks."""
        encode = get_step_function(self.encoder)
        directions = nn.functional.normalize(self.vectors).chunk(len(self.projections))
        heads = [
            [*map(get_step_function, projection.children()), build_affine_function(unit_vectors)]
            for projection, unit_vectors in zip(self.projections, directions, strict=True)
        ]

        def compute_scores(observations: np.ndarray) -> np.ndarray:
            embeddings, scores = encode(observations), []
            for first_layer, second_layer, multiply_directions in heads:
                projected = second_layer(first_layer(embeddings))
                norms = np.sqrt(np.einsum("ij,ij->i", projected, projected))
                scores.append(multiply_directions(projected) / norms.clip(min=MIN_NORM)[:, None])
            return np.concatenate(scores, 1)

        return compute_scores

    def backpropagate(self, observations: Tensor, score_gradients: Tensor) -> None:
        """Accumulate parameter gradients from `score_gradients` (N, H), the loss's gradient at the scores."""
        for chunk, gradients in zip(observations.split(CHUNK_SIZE), score_gradients.split(CHUNK_SIZE), strict=True):
            (self(chunk) * gradients).sum().backward()  # `backward(gradients)` would import SymPy
