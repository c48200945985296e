"""RMA's image encoder and decoders."""

import math

from torch import Tensor, nn

from conspec_repro.networks.linear import Linear
from conspec_repro.networks.memory_core import initialise_truncated_normal
from conspec_repro.networks.padding import pad_to_bucket_size


def initialise_layers(*layers: nn.Module) -> nn.Sequential:
    """Give `layers` truncated-normal weights and zero biases, and return them as one module."""
    for layer in layers:
        if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d) and layer.bias is not None:
            initialise_truncated_normal(layer.weight, layer.weight.numel() // len(layer.bias))
            nn.init.zeros_(layer.bias)
    return nn.Sequential(*layers)


class _Permute(nn.Module):
    def __init__(self, *order: int) -> None:
        super().__init__()
        self.order = order

    def forward(self, images: Tensor) -> Tensor:
        return images.permute(self.order)


class ConvolutionalEncoder(nn.Module):
    """Hung et al.'s encoder: two size-preserving convolutions and a linear layer, with one ReLU."""

    def __init__(self, shape: tuple[int, ...], channels: list[int], width: int) -> None:
        super().__init__()
        (rows, columns, image_channels), (first_channels, second_channels) = shape, channels
        self.layers = initialise_layers(
            _Permute(0, 3, 1, 2),
            nn.Conv2d(image_channels, first_channels, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(first_channels, second_channels, 3, padding=1),
            nn.Flatten(),
            Linear(rows * columns * second_channels, width),
        )

    @pad_to_bucket_size
    def forward(self, frames: Tensor) -> Tensor:
        return self.layers(frames / 255)


def build_convolutional_decoder(latent_width: int, channels: list[int], shape: tuple[int, ...]) -> nn.Module:
    """Return the transpose of `ConvolutionalEncoder`, which maps latents (N, latent_width) to logits (N, *shape)."""
    (rows, columns, image_channels), (first_channels, second_channels) = shape, channels
    return initialise_layers(
        Linear(latent_width, second_channels * rows * columns),
        nn.ReLU(),
        nn.Unflatten(1, (second_channels, rows, columns)),
        nn.ConvTranspose2d(second_channels, first_channels, 3, padding=1),
        nn.ReLU(),
        nn.ConvTranspose2d(first_channels, image_channels, 3, padding=1),
        _Permute(0, 2, 3, 1),
    )


def build_dense_decoder(latent_width: int, width: int, shape: tuple[int, ...]) -> nn.Module:
    layers = Linear(latent_width, width), nn.ReLU(), Linear(width, math.prod(shape)), nn.Unflatten(1, shape)
    return initialise_layers(*layers)
