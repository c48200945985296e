"""A core without memory, which has the interface of `GRU`."""

from torch import Tensor, nn

from conspec_repro.networks.inference import StepFunction
from conspec_repro.networks.linear import RELU_GAIN, Linear, initialise_layer


class FeedForward(nn.Module):
    """One linear layer and a ReLU, applied to each step independently."""

    def __init__(self, input_width: int, width: int) -> None:
        super().__init__()
        self.layer = Linear(input_width, width, relu=True)
        initialise_layer(self.layer, RELU_GAIN)

    def forward(self, inputs: Tensor, index: Tensor) -> Tensor:
        """Return features (T, B, width) for the sequences `inputs[index]`. `inputs` is (N, K), `index` (T, B)."""
        return self.layer(inputs).index_select(0, index.flatten()).unflatten(0, index.shape)

    def build_step_function(self, batch_size: int) -> StepFunction:
        """Return a function that maps inputs (B, K) to features (B, width)."""
        return self.layer.build_step_function()
