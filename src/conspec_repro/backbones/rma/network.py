"""RMA's network, evaluated on whole episodes for training and one step at a time for inference."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from conspec_repro.backbones.rma import images
from conspec_repro.backbones.rma.settings import RMASettings
from conspec_repro.episodes import Episodes
from conspec_repro.interfaces import AgentNetwork, BuildContext, Representation
from conspec_repro.networks.cuda import copy_to_device, copy_to_numpy
from conspec_repro.networks.deduplication import encode_deduplicated
from conspec_repro.networks.inference import StepFunction, get_step_function, supports_cpu_kernels
from conspec_repro.networks.linear import Linear
from conspec_repro.networks.memory_core import MemoryCore, MemoryReadOutput

# Maps observations and `history` to the logits, the values and the core's outputs.
AgentStepFunction = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, MemoryReadOutput]]


class AgentOutputs(NamedTuple):
    """The network's outputs for whole episodes. Each is (T, B, ...)."""

    logits: Tensor
    values: Tensor
    strengths: Tensor
    latents: Tensor
    embeddings: Tensor
    states: Tensor  # the policy head's input

    @property
    def representation(self) -> Representation:
        return Representation(self.embeddings, self.states, self.logits, self.values)


class _Head(nn.Sequential):
    def __init__(self, input_width: int, hidden_width: int, output_width: int) -> None:
        super().__init__(Linear(input_width, hidden_width), nn.Tanh(), Linear(hidden_width, output_width))
        images.initialise_layers(*self)

    def build_step_function(self) -> StepFunction:
        first, second = get_step_function(self[0]), get_step_function(self[2])
        return lambda inputs: second(np.tanh(first(inputs)))


class MemoryAgent(AgentNetwork):
    recorded_inputs = ("history",)
    head_names = ("policy", "baseline", "image_decoder", "history_decoder")

    def __init__(self, settings: RMASettings, context: BuildContext) -> None:
        super().__init__()
        shape, action_count, latent = context.observation_shape, context.action_count, settings.latent_width
        if settings.convolutions:
            embedding_width = settings.image_width
            self.encoder = images.ConvolutionalEncoder(shape, settings.convolutions, embedding_width)
            self.image_decoder = images.build_convolutional_decoder(latent, settings.convolutions, shape)
        else:
            embedding_width = context.encoder_width
            self.encoder = context.make_encoder()
            self.image_decoder = images.build_dense_decoder(latent, settings.image_width, shape)
        self.core = MemoryCore(
            settings.hidden_width, latent, settings.width, settings.read_heads, settings.top_k, settings.memory_rows
        )
        self.widths = {"encoder": embedding_width, "recurrent": self.core.output_width}
        self.projection = Linear(embedding_width + action_count + 1, settings.hidden_width)
        self.history_decoder = Linear(latent, action_count + 1)  # the previous action's logits, and its reward
        images.initialise_layers(self.projection, self.history_decoder)
        # The projection and the core's first weight matrix form one layer, and are scaled by its total fan-in.
        blocks = self.projection.weight, self.core.weights[0]
        for block in blocks:
            block.data *= (block.shape[1] / sum(weight.shape[1] for weight in blocks)) ** 0.5
        self.policy = _Head(self.core.output_width, settings.head_width, action_count)
        self.policy.get_parameter("2.weight").data *= settings.policy_start_scale
        self.baseline = _Head(latent + action_count, settings.head_width, 1)

    def forward(self, observations: Tensor, history: Tensor) -> AgentOutputs:
        """Process `observations` (T, B, ...) and `history` (T, B, A + 1): the previous one-hot action and reward."""
        embeddings = encode_deduplicated(self.encoder, observations, history.device)
        return self._forward_embeddings(embeddings, history, self.core)[0]

    def _forward_embeddings(
        self, embeddings: Tensor, history: Tensor, core: Callable[[Tensor], MemoryReadOutput]
    ) -> tuple[AgentOutputs, MemoryReadOutput]:
        read = core(self.projection(torch.cat([embeddings, history], -1)))
        logits, latents = self.policy(read.outputs), read.outputs[..., : self.core.latent]
        values = self.baseline(torch.cat([latents, logits.detach()], -1))[..., 0]
        return AgentOutputs(logits, values, read.strengths, latents, embeddings, read.outputs), read

    def compute_representation(self, episodes: Episodes) -> Representation:
        history = episodes.recorded["history"].to(self.projection.weight.device)
        return self(episodes.observations, history).representation

    def build_step_function(self, batch_size: int) -> AgentStepFunction:
        """Return a stateful single-step `forward` on NumPy arrays, from a zero state."""
        if not supports_cpu_kernels(self.projection.weight):
            return self._build_torch_step_function(batch_size)
        modules = self.encoder, self.projection, self.policy, self.baseline
        encode, project, policy, baseline = map(get_step_function, modules)
        step_core = self.core.build_step_function(batch_size)

        def step(observations: np.ndarray, history: np.ndarray) -> tuple[np.ndarray, np.ndarray, MemoryReadOutput]:
            read = step_core(project(np.concatenate([encode(observations), history], 1)))
            logits = policy(read.outputs)
            return logits, baseline(np.concatenate([read.outputs[:, : self.core.latent], logits], 1))[:, 0], read

        return step

    def _build_torch_step_function(self, batch_size: int) -> AgentStepFunction:
        step_core, device = self.core.build_torch_step_function(batch_size), self.projection.weight.device

        def step(observations: np.ndarray, history: np.ndarray) -> tuple[np.ndarray, np.ndarray, MemoryReadOutput]:
            embeddings = self.encoder(copy_to_device(observations, device))
            outputs, read = self._forward_embeddings(embeddings, copy_to_device(history, device), step_core)
            logits, values, *read_arrays = copy_to_numpy(outputs.logits, outputs.values, *read)
            return logits, values, MemoryReadOutput(*read_arrays)

        return step
