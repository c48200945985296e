"""Encoders, which map observations (N, ...) to embeddings (N, width)."""

from torch import Tensor, nn

from conspec_repro.networks.convolution import BoardConvolution
from conspec_repro.networks.inference import StepFunction
from conspec_repro.networks.linear import RELU_GAIN, Linear, initialise_layer


class VectorEncoder(nn.Module):
    def __init__(self, input_width: int, width: int) -> None:
        super().__init__()
        self.first, self.second = Linear(input_width, width, relu=True), Linear(width, width, relu=True)
        for layer in (self.first, self.second):
            initialise_layer(layer, RELU_GAIN)

    def forward(self, vectors: Tensor) -> Tensor:
        return self.second(self.first(vectors))

    def build_step_function(self) -> StepFunction:
        first, second = (layer.build_step_function() for layer in (self.first, self.second))
        return lambda vectors: second(first(vectors))


class BoardEncoder(nn.Module):
    """Appendix A.3's encoder for key-to-door: a size-preserving 3x3 convolution, then a linear layer."""

    def __init__(self, shape: tuple[int, ...], channels: int, width: int) -> None:
        super().__init__()
        rows, columns, in_channels = shape
        self.convolution = BoardConvolution(in_channels, channels)
        self.linear = Linear(rows * columns * channels, width, relu=True)
        for layer in (self.convolution, self.linear):
            initialise_layer(layer, RELU_GAIN)

    def forward(self, frames: Tensor) -> Tensor:
        """Map uint8 `frames` (N, H, W, C) to embeddings (N, width)."""
        return self.linear(self.convolution(frames))

    def build_step_function(self) -> StepFunction:
        convolution, linear = self.convolution.build_step_function(), self.linear.build_step_function()
        return lambda frames: linear(convolution(frames))
