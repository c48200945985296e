"""A 3x3 convolution for small images, on which torch's per-call overhead exceeds the arithmetic."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from conspec_repro.networks.inference import StepFunction, supports_cpu_kernels
from conspec_repro.networks.kernels import convolution as kernels
from conspec_repro.networks.padding import pad_to_bucket_size


class BoardConvolution(nn.Conv2d):
    """A size-preserving 3x3 convolution and ReLU. It uses a Numba kernel for float32 on the CPU."""

    bias: Tensor

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 3, padding=1)

    def forward(self, frames: Tensor) -> Tensor:
        """Map uint8 `frames` (N, H, W, C), scaled by 1/255, to features (N, out_channels * H * W)."""
        if supports_cpu_kernels(self.weight):
            return _ConvolutionFunction.apply(frames.contiguous(), self.weight, self.bias)
        return self._forward_torch(frames)

    @pad_to_bucket_size
    def _forward_torch(self, frames: Tensor) -> Tensor:
        images = frames.permute(0, 3, 1, 2).contiguous().to(self.weight.dtype).div_(255)
        return super().forward(images).relu_().flatten(1)

    def build_step_function(self) -> StepFunction:
        packed = kernels.pack_filters(self.weight.detach().numpy(), self.bias.detach().numpy())
        return lambda frames: kernels.forward(np.ascontiguousarray(frames), packed, self.out_channels)


class _ConvolutionFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, frames: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
        packed = kernels.pack_filters(weights.detach().numpy(), bias.detach().numpy())
        features = torch.from_numpy(kernels.forward(frames.numpy(), packed, len(weights)))
        ctx.save_for_backward(frames, features)
        return features

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor]:
        frames, features = ctx.saved_tensors
        weights, bias = kernels.backward(frames.numpy(), features.numpy(), grad.contiguous().numpy())
        return None, torch.from_numpy(weights), torch.from_numpy(bias)
