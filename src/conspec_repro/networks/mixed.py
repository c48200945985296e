"""An encoder for observations that combine images with other values."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from conspec_repro.networks.inference import StepFunction, get_step_function
from conspec_repro.networks.linear import RELU_GAIN, Linear, initialise_layer


class MixedEncoder(nn.Module):
    """Encodes each image and the remaining values separately, and merges their embeddings with a linear layer.

    Args:
        input_width: The size of an observation, a vector that starts with the images, in the range 0..1.
        image_shapes: The (height, width, channels) of each image.
        build_encoder: Returns a module that maps uint8 images or vectors of the given shape to (N, width).
        width: The size of an embedding.
    """

    def __init__(
        self,
        input_width: int,
        image_shapes: Sequence[tuple[int, ...]],
        build_encoder: Callable[[tuple[int, ...]], nn.Module],
        width: int,
    ) -> None:
        super().__init__()
        vector_width = input_width - sum(map(math.prod, image_shapes))
        self.shapes = [*image_shapes, *[(vector_width,)] * bool(vector_width)]
        self.sizes = [math.prod(shape) for shape in self.shapes]
        self.encoders = nn.ModuleList(map(build_encoder, self.shapes))
        self.merge = Linear(len(self.shapes) * width, width, relu=True)
        initialise_layer(self.merge, RELU_GAIN)

    def forward(self, observations: Tensor) -> Tensor:
        """Map float32 `observations` (N, input_width) to embeddings (N, width)."""
        parts = self._split_observations(observations)
        return self.merge(torch.cat([encoder(part) for encoder, part in zip(self.encoders, parts, strict=True)], 1))

    def build_step_function(self) -> StepFunction:
        encoders = [get_step_function(encoder) for encoder in self.encoders]
        merge = self.merge.build_step_function()

        def encode_observations(observations: np.ndarray) -> np.ndarray:
            parts = self._split_observations(torch.from_numpy(observations))
            return merge(np.hstack([encode(part.numpy()) for encode, part in zip(encoders, parts, strict=True)]))

        return encode_observations

    def _split_observations(self, observations: Tensor) -> list[Tensor]:
        """Return the uint8 images (N, height, width, channels), then any remaining values (N, D)."""
        segments = zip(observations.split(self.sizes, 1), self.shapes, strict=True)
        return [
            segment.contiguous() if len(shape) == 1 else (255 * segment).round_().byte().unflatten(1, shape)
            for segment, shape in segments
        ]
