"""Bucketing of batch sizes for convolutions.

oneDNN and cuDNN build a plan for each new size, which takes longer than a small convolution, and the number of unique
frames changes with every batch.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

CPU_MULTIPLE, CUDA_MULTIPLE = 32, 256


def pad_to_bucket_size(method: Callable[[Any, Tensor], Tensor]) -> Callable[[Any, Tensor], Tensor]:
    """Make `method` zero-pad its batch to a fixed multiple or a smaller power of two, and discard the extra outputs."""

    @functools.wraps(method)
    def wrapper(encoder: Any, frames: Tensor) -> Tensor:
        count, multiple = len(frames), CUDA_MULTIPLE if frames.is_cuda else CPU_MULTIPLE
        if not (padding := -count % min(multiple, 1 << max(count - 1, 0).bit_length())):
            return method(encoder, frames)
        return method(encoder, torch.cat([frames, frames.new_zeros(padding, *frames.shape[1:])]))[:count]

    return wrapper
