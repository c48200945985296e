"""The Adam optimiser, and checkpointing of a network with its optimiser."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from conspec_repro.networks.inference import prefers_cpu_kernels
from conspec_repro.networks.kernels import adam as kernels

NORM_EPSILON = 1e-6  # as in `clip_grad_norm_`


class Adam:
    """Adam, with gradient clipping in the same pass over the parameters, and a Numba kernel for float32 on the CPU.

    Unlike `torch.optim.Adam`, it does not import `torch._dynamo`, which takes over a second.

    Args:
        parameters: The tensors to optimise, all on one device. Those without a gradient are skipped in each step.
        lr: The learning rate. It may be assigned between steps.
        betas: The decay rates of the first and second moments.
        eps: The term added to the denominator.
        weight_decay: The decoupled weight decay of AdamW.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        self.lr, self.betas, self.eps, self.weight_decay = lr, betas, eps, weight_decay
        self.state = {
            parameter: {
                "step": torch.zeros((), dtype=torch.float32, device=parameter.device),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }
            for parameter in parameters
        }
        self._state_views: dict[Tensor, list[np.ndarray]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Omit the views, which in a copy would no longer share the state's memory."""
        return vars(self) | {"_state_views": {}}

    def zero_grad(self) -> None:
        for parameter in self.state:
            parameter.grad = None

    def step(self, max_grad_norm: float | None = None) -> Tensor:
        """Take one step, with the gradient's norm clipped to `max_grad_norm`. Return the unclipped norm, a scalar."""
        gradients = {parameter: parameter.grad for parameter in self.state if parameter.grad is not None}
        if all(prefers_cpu_kernels(parameter) and parameter.is_contiguous() for parameter in gradients):
            return self._step_with_kernels(gradients, max_grad_norm)
        return self._step_with_torch(gradients, max_grad_norm)

    def _step_with_kernels(self, gradients: dict[Tensor, Tensor], max_grad_norm: float | None) -> Tensor:
        arrays = [gradient.numpy().ravel() for gradient in gradients.values()]
        grad_norm = math.sqrt(sum(map(kernels.sum_squares, arrays)))
        grad_factor = 1.0 if max_grad_norm is None else min(max_grad_norm / (grad_norm + NORM_EPSILON), 1.0)
        scalars = tuple(map(float, (grad_factor, self.lr, *self.betas, self.eps, self.weight_decay)))
        for parameter, gradient in zip(gradients, arrays, strict=True):
            if parameter not in self._state_views:
                self._state_views[parameter] = [tensor.numpy().ravel() for tensor in self.state[parameter].values()]
            step_count, *moments = self._state_views[parameter]
            kernels.step(parameter.detach().numpy().ravel(), gradient, *moments, step_count, *scalars)
        return torch.tensor(grad_norm)

    @torch.no_grad()
    def _step_with_torch(self, gradients: dict[Tensor, Tensor], max_grad_norm: float | None) -> Tensor:
        states = [self.state[parameter] for parameter in gradients]
        grad_norm = nn.utils.get_total_norm(gradients.values(), foreach=True)
        grad_scale = (
            None if max_grad_norm is None else ((grad_norm + NORM_EPSILON) / max_grad_norm).clamp(min=1).float()
        )
        adam(
            params=list(gradients),
            grads=list(gradients.values()),
            exp_avgs=[state["exp_avg"] for state in states],
            exp_avg_sqs=[state["exp_avg_sq"] for state in states],
            max_exp_avg_sqs=[],
            state_steps=[state["step"] for state in states],
            fused=True,
            grad_scale=grad_scale,
            decoupled_weight_decay=self.weight_decay > 0,
            amsgrad=False,
            beta1=self.betas[0],
            beta2=self.betas[1],
            lr=self.lr,
            weight_decay=self.weight_decay,
            eps=self.eps,
            maximize=False,
        )
        return grad_norm

    def state_dict(self) -> dict[str, Any]:
        """Return the step counts and moments by parameter index. Hyperparameters always come from the settings."""
        return {"state": dict(enumerate(self.state.values()))}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Copy `state` in place. A parameter without an entry has taken no step."""
        for index, tensors in enumerate(self.state.values()):
            for name, tensor in tensors.items():
                if index in state["state"]:
                    tensor.copy_(state["state"][index][name])
                else:
                    tensor.zero_()


class NetworkCheckpointMixin:
    """Implements checkpointing for a component whose state is one network and its optimiser."""

    network: Any
    optimiser: Adam

    def state_dict(self) -> dict[str, Any]:
        return {"network": self.network.state_dict(), "optimiser": self.optimiser.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self.optimiser.load_state_dict(state["optimiser"])
