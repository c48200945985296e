"""Transfers between the CPU and a GPU with minimal synchronisation."""

import numpy as np
import torch
from torch import Tensor


def copy_to_device(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device, non_blocking=True)


def copy_to_numpy(*tensors: Tensor) -> list[np.ndarray]:
    """Copy `tensors` to NumPy arrays with a single device synchronisation."""
    copies = [tensor.to("cpu", non_blocking=True) for tensor in tensors]
    if tensors[0].is_cuda:
        torch.cuda.current_stream().synchronize()
    return [copy.numpy().copy() for copy in copies]  # copying releases the pinned memory
