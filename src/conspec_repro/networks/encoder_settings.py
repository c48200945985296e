"""The settings that select and size an encoder."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from conspec_repro.schema import OMITTED_IF_FALSE, ComponentSettings, Count, Width

if TYPE_CHECKING:
    from torch import nn

MIN_IMAGE_SIDE = 16  # an image with a shorter side always uses `BoardEncoder`


class EncoderSettings(ComponentSettings):
    """`name` selects the encoder for large images. Vectors and small images use fixed architectures."""

    name: Literal["board", "strided", "impala"]
    channels: Count  # of the first convolution
    width: Width
    full_precision: bool = OMITTED_IF_FALSE

    def build_encoder(self, shape: tuple[int, ...], image_shapes: Sequence[tuple[int, ...]] = ()) -> "nn.Module":
        """Return an encoder for observations of `shape`. `image_shapes` is as for `MixedEncoder`."""
        from conspec_repro.networks.encoders import BoardEncoder, VectorEncoder
        from conspec_repro.networks.mixed import MixedEncoder
        from conspec_repro.networks.pixels import ImpalaEncoder, StridedEncoder

        if image_shapes:
            return MixedEncoder(shape[0], image_shapes, self.build_encoder, self.width)
        if len(shape) == 1:
            return VectorEncoder(shape[0], self.width)
        if self.name == "board" or min(shape[:2]) < MIN_IMAGE_SIDE:
            return BoardEncoder(shape, self.channels, self.width)
        if self.name == "strided":
            return StridedEncoder(shape, self.channels, self.width)
        return ImpalaEncoder(shape, self.channels, self.width, self.full_precision)
