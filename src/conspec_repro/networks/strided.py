"""`StridedEncoder`'s layers on the CPU, as Numba kernels that process each distinct patch of a batch once."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from conspec_repro.networks.kernels import strided as kernels
from conspec_repro.networks.kernels.blocks import LANES
from conspec_repro.networks.kernels.patches import PATCH_SIDE, deduplicate_patches


class KernelWeights[Array](NamedTuple):
    """The parameters in the kernels' layout, with the widths F1, F2 and D zero-padded to multiples of LANES."""

    first: Array  # (16 * C, F1)
    first_bias: Array  # (F1,)
    second: Array  # (16 * F1, F2)
    second_bias: Array  # (F2,)
    linear: Array  # (D, P, F2), for P output positions


class Activations(NamedTuple):
    first_patches: np.ndarray  # (U1, 16 * C) pixels
    first_table: np.ndarray  # (U1, F1)
    second_patches: np.ndarray  # (U2, 16) rows of `first_table`
    second_table: np.ndarray  # (U2, F2)
    second_index: np.ndarray  # (N, P) rows of `second_table`


def arrange_weights(first: nn.Conv2d, second: nn.Conv2d, linear: nn.Linear) -> KernelWeights[Tensor]:
    """Convert the parameters of the three layers to the kernels' layout, differentiably."""
    assert first.bias is not None
    assert second.bias is not None
    return KernelWeights(
        first=_pad_to_lanes(first.weight.permute(2, 3, 1, 0), 3).flatten(0, 2),
        first_bias=_pad_to_lanes(first.bias, 0),
        second=_pad_to_lanes(second.weight.permute(2, 3, 1, 0), 2, 3).flatten(0, 2),
        second_bias=_pad_to_lanes(second.bias, 0),
        linear=_pad_to_lanes(linear.weight.unflatten(1, (-1, second.out_channels)), 0, 2),
    )


def pack_weights(weights: KernelWeights[Tensor]) -> KernelWeights[np.ndarray]:
    """Return `weights` as arrays for `encode_frames`, in which `linear` is (P, F2, D)."""
    arrays = KernelWeights(*(tensor.detach().numpy() for tensor in weights))
    return arrays._replace(linear=kernels.transpose_projection(arrays.linear))


def encode_frames(frames: np.ndarray, weights: KernelWeights[np.ndarray]) -> tuple[np.ndarray, Activations]:
    """Map uint8 `frames` (N, H, W, C) to the linear layer's outputs (N, D), without its bias and ReLU."""
    channels = len(weights.first) // PATCH_SIDE**2
    if frames.dtype != np.uint8 or frames.shape[3:] != (channels,):  # the kernels do not check bounds
        raise ValueError(f"expected uint8 frames (N, H, W, {channels}), got {frames.dtype} {frames.shape}")
    first_patches, first_index = deduplicate_patches(frames)
    first_table = kernels.convolve(first_patches, None, weights.first, weights.first_bias)
    second_patches, second_index = deduplicate_patches(first_index[..., None])
    second_table = kernels.convolve(second_patches, first_table, weights.second, weights.second_bias)
    second_index = second_index.reshape(len(frames), len(weights.linear))
    outputs = kernels.project(second_table, second_index, weights.linear)
    return outputs, Activations(first_patches, first_table, second_patches, second_table, second_index)


class StridedFunction(torch.autograd.Function):
    """`encode_frames` with autograd. Its arguments are the frames and the tensors of `arrange_weights`."""

    @staticmethod
    def forward(ctx: Any, frames: Tensor, *tensors: Tensor) -> Tensor:
        weights = KernelWeights(*tensors)
        outputs, activations = encode_frames(frames.numpy(), pack_weights(weights))
        ctx.save_for_backward(weights.second, weights.linear, *map(torch.from_numpy, activations))
        return torch.from_numpy(outputs)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        second, linear, *arrays = (tensor.detach().numpy() for tensor in ctx.saved_tensors)
        saved = Activations(*arrays)
        grad_second, grad_linear = kernels.backpropagate_projection(
            saved.second_table, saved.second_index, linear, grad.contiguous().numpy()
        )
        second_gradients = kernels.backpropagate_convolution(
            saved.second_patches, saved.first_table, saved.second_table, grad_second, len(second)
        )
        grad_first = np.zeros(saved.first_table.shape, np.float32)
        kernels.accumulate_table_gradient(saved.second_patches, second.T.copy(), grad_second, grad_first)
        first_gradients = kernels.backpropagate_convolution(
            saved.first_patches, None, saved.first_table, grad_first, saved.first_patches.shape[1]
        )
        return None, *map(torch.from_numpy, (*first_gradients, *second_gradients, grad_linear))


def _pad_to_lanes(tensor: Tensor, *axes: int) -> Tensor:
    """Return a contiguous `tensor`, zero-padded along `axes` to multiples of LANES."""
    padding = [-size % LANES if axis in axes else 0 for axis, size in enumerate(tensor.shape)]
    if any(padding):
        tensor = nn.functional.pad(tensor, [side for count in reversed(padding) for side in (0, count)])
    return tensor.contiguous()
