"""Encoders for large images. Each maps uint8 frames (N, H, W, C) to embeddings (N, width)."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from conspec_repro.networks import strided
from conspec_repro.networks.inference import StepFunction, supports_cpu_kernels
from conspec_repro.networks.linear import RELU_GAIN, Linear, initialise_layer
from conspec_repro.networks.padding import pad_to_bucket_size

# IMPALA stores about 3 MB of activations per 84x84 frame. Batches of more frames use gradient checkpointing.
CPU_CHUNK_SIZE, CUDA_CHUNK_SIZE = 32, 2048


def _preprocess_frames(frames: Tensor, dtype: torch.dtype) -> Tensor:
    """Return images (N, C, H, W) in [0, 1], in channels-last memory format, on which convolutions are fastest."""
    return frames.permute(0, 3, 1, 2).to(dtype).div_(255)


class StridedEncoder(nn.Module):
    """Two strided convolutions and a linear layer. It uses Numba kernels for float32 on the CPU."""

    def __init__(self, shape: tuple[int, ...], channels: int, width: int) -> None:
        super().__init__()
        rows, columns, in_channels = shape
        self.first, self.second = nn.Conv2d(in_channels, channels, 4, 2), nn.Conv2d(channels, 2 * channels, 4, 2)
        rows, columns = ((side // 2 - 1) // 2 - 1 for side in (rows, columns))
        self.linear = Linear(rows * columns * 2 * channels, width)
        for layer in (self.first, self.second, self.linear):
            initialise_layer(layer, RELU_GAIN)

    def forward(self, frames: Tensor) -> Tensor:
        """Map uint8 `frames` (N, H, W, C) to embeddings (N, width)."""
        if not supports_cpu_kernels(self.linear.weight):
            return self.linear(self._extract_features(frames)).relu_()
        outputs = strided.StridedFunction.apply(frames, *strided.arrange_weights(self.first, self.second, self.linear))
        return (outputs[:, : self.linear.out_features] + self.linear.bias).relu_()

    def build_step_function(self) -> StepFunction:
        """Return `forward` on NumPy arrays, with the current weights."""
        weights = strided.pack_weights(strided.arrange_weights(self.first, self.second, self.linear))
        bias = self.linear.bias.detach().numpy()

        def encode(frames: np.ndarray) -> np.ndarray:
            outputs, _ = strided.encode_frames(frames, weights)
            return np.maximum(outputs[:, : len(bias)] + bias, 0)

        return encode

    @pad_to_bucket_size
    def _extract_features(self, frames: Tensor) -> Tensor:
        images = _preprocess_frames(frames, self.linear.weight.dtype).sub_(0.5)
        return self.second(self.first(images).relu_()).relu_().permute(0, 2, 3, 1).flatten(1)


class _ResidualBlock(nn.Sequential):
    def __init__(self, channels: int) -> None:
        first, second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))
        super().__init__(nn.ReLU(), first, nn.ReLU(inplace=True), second)

    def forward(self, images: Tensor) -> Tensor:
        return images + super().forward(images)


class ImpalaEncoder(nn.Module):
    """Espenholt et al. (2018): three stages of a convolution, a max-pool and two residual blocks."""

    def __init__(self, shape: tuple[int, ...], channels: int, width: int, full_precision: bool = False) -> None:
        super().__init__()
        self.full_precision = full_precision
        rows, columns, in_channels = shape
        self.stages = nn.Sequential()
        for out_channels in (channels, 2 * channels, 2 * channels):
            layers = [nn.Conv2d(in_channels, out_channels, 3, padding=1), nn.MaxPool2d(3, 2, 1)]
            self.stages.append(nn.Sequential(*layers, _ResidualBlock(out_channels), _ResidualBlock(out_channels)))
            rows, columns, in_channels = (rows + 1) // 2, (columns + 1) // 2, out_channels
        self.linear = Linear(rows * columns * in_channels, width)
        initialise_layer(self.linear, RELU_GAIN)

    def forward(self, frames: Tensor) -> Tensor:
        chunks = frames.split(CUDA_CHUNK_SIZE if frames.is_cuda else CPU_CHUNK_SIZE)
        if len(chunks) > 1 and torch.is_grad_enabled():
            features = [checkpoint(self._extract_features, chunk, use_reentrant=False) for chunk in chunks]
        else:
            features = [self._extract_features(chunk) for chunk in chunks]
        return self.linear(torch.cat(features)).relu_()

    @pad_to_bucket_size
    def _extract_features(self, frames: Tensor) -> Tensor:
        use_bf16 = frames.is_cuda and not self.full_precision
        use_bf16 = use_bf16 and torch.cuda.is_bf16_supported(including_emulation=False)
        with torch.autocast("cuda", torch.bfloat16, enabled=use_bf16):
            features = self.stages(_preprocess_frames(frames, self.linear.weight.dtype))
        return features.relu().permute(0, 2, 3, 1).flatten(1).to(self.linear.weight.dtype)
