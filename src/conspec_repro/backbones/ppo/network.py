"""PPO's network, evaluated on whole episodes for training and one step at a time for inference."""

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from conspec_repro.episodes import Episodes
from conspec_repro.interfaces import AgentNetwork, BuildContext, Representation
from conspec_repro.networks.cuda import copy_to_device
from conspec_repro.networks.deduplication import deduplicate_steps
from conspec_repro.networks.feed_forward import FeedForward
from conspec_repro.networks.gru import GRU
from conspec_repro.networks.inference import StepFunction, get_step_function, supports_cpu_kernels
from conspec_repro.networks.linear import Linear, build_affine_function, initialise_layer


class GaussianHead(Linear):
    """Outputs `action_size` log standard deviations, which do not depend on the input, as many means, and the value."""

    def __init__(self, width: int, action_size: int) -> None:
        super().__init__(width, action_size + 1)
        self.log_stds = nn.Parameter(torch.zeros(action_size))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.cat([self.log_stds.expand(*inputs.shape[:-1], -1), super().forward(inputs)], -1)

    def build_step_function(self) -> StepFunction:
        weight = nn.functional.pad(self.weight, (0, 0, len(self.log_stds), 0))
        return build_affine_function(weight, torch.cat([self.log_stds, self.bias]))


class ActorCritic(AgentNetwork):
    """Encoder, GRU or feed-forward core, and one linear head that outputs P distribution parameters and the value."""

    head_names = ("head",)

    def __init__(self, context: BuildContext, width: int, recurrent: bool = True) -> None:
        super().__init__()
        self.encoder = context.make_encoder()
        self.widths = {"encoder": context.encoder_width, "recurrent": width}
        self.core = (GRU if recurrent else FeedForward)(context.encoder_width, width)
        assert context.action_space is not None
        action_size = spaces.flatdim(context.action_space)
        is_continuous = isinstance(context.action_space, spaces.Box)
        self.head = GaussianHead(width, action_size) if is_continuous else Linear(width, action_size + 1)
        initialise_layer(self.head, 0.01)  # a near-uniform policy, and values far below the first reward

    def forward(self, observations: Tensor, index: Tensor) -> Tensor:
        """Map the episodes `observations[index]` to distribution parameters and value (T, B, P + 1).

        Args:
            observations: (N, ...), on the network's device. Each is encoded once.
            index: (T, B), on the network's device.
        """
        states = self.core(self.encoder(observations), index)
        return self.head(states.flatten(0, 1)).unflatten(0, index.shape)

    def compute_representation(self, episodes: Episodes) -> Representation:
        device = self.head.weight.device
        observations, index = (tensor.to(device) for tensor in deduplicate_steps(episodes.observations))
        embeddings = self.encoder(observations)
        outputs = self.head(states := self.core(embeddings, index))
        step_embeddings = embeddings.index_select(0, index.flatten()).unflatten(0, index.shape)
        return Representation(step_embeddings, states, outputs[..., :-1], outputs[..., -1])

    def build_step_function(self, batch_size: int) -> StepFunction:
        """Return a stateful single-step `forward`, from a zero hidden state: (B, ...) to (B, P + 1)."""
        if supports_cpu_kernels(self.head.weight):
            encode, head = get_step_function(self.encoder), self.head.build_step_function()
            step_core = self.core.build_step_function(batch_size)
            return lambda observations: head(step_core(encode(observations)))
        state = None

        def step(observations: np.ndarray) -> np.ndarray:
            nonlocal state
            embeddings = self.encoder(copy_to_device(observations, self.head.weight.device))
            if isinstance(self.core, FeedForward):
                return self.head(self.core.layer(embeddings)).cpu().numpy()
            _, state = self.core.layer(embeddings[None], state)
            return self.head(state[0]).cpu().numpy()

        return step
