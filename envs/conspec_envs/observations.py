"""Conversion of any space's observations to uint8 images (height, width, channels) or float32 vectors."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple, get_args

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from conspec_envs.errors import InvalidOutputError, UnsupportedError
from conspec_envs.image_layouts import ImageLayout, infer_image_layout, move_channels_last
from conspec_envs.scaling import PixelScale, compute_pixel_transform, compute_vector_transform, infer_pixel_scale
from conspec_envs.text import TEXT_FEATURE_COUNT, encode_text, is_text_space

MAX_OBSERVATION_SIZE = 1_000_000  # in one observation

type KeyPath = tuple[Any, ...]  # the keys and indices that select a part of a Dict or Tuple observation


class _Part(NamedTuple):
    """A leaf of an observation, which becomes one segment of a vector."""

    path: KeyPath
    space: gym.Space  # has the segment's size and bounds when flattened
    flatten: Callable[[Any], Any]  # returns the segment


class ObservationFormat:
    """Converts observations of `space`, or of its entry `key` if it is a Dict.

    `pixel_scale` multiplies an image's values ("bounds" scales each pixel by its bounds), and `image_layout` names the
    axes of a uint8 array; None infers either. `scale_vector` maps elements with extreme bounds into -1..1.

    A Dict or a Tuple becomes one vector of all its parts. With `separate_images`, that vector starts with the images,
    as (height, width, channels) in the range 0..1, and the attribute `image_shapes` lists their shapes.
    """

    def __init__(
        self,
        space: gym.Space,
        key: str | None = None,
        pixel_scale: PixelScale | None = None,
        image_layout: ImageLayout | None = None,
        scale_vector: bool = False,
        separate_images: bool = False,
    ) -> None:
        self._key = key
        self.source_space = select_space(space, key)
        self._parts = [_create_part(self.source_space, *part) for part in _list_parts(self.source_space)]
        if not (size := sum(spaces.flatdim(part.space) for part in self._parts)):
            raise UnsupportedError("the observation space is empty")
        if size > MAX_OBSERVATION_SIZE:
            raise UnsupportedError(f"an observation has {size:,} values, and the limit is {MAX_OBSERVATION_SIZE:,}")
        self.image_layout = _resolve_image_layout(self.source_space, image_layout)
        self.pixel_scale: PixelScale = 1
        self._pixel_table: np.ndarray | None = None  # a lookup table for pixel values
        self._transform: tuple[np.ndarray, np.ndarray] | None = None
        self.image_shapes: list[tuple[int, ...]] = []
        if self.image_layout == "flat":
            self.space: spaces.Box = spaces.Box(-np.inf, np.inf, (size,), np.float32)
            if separate_images and isinstance(self.source_space, spaces.Dict | spaces.Tuple):
                self._move_images_first(pixel_scale)
            if scale_vector:
                self._transform = compute_vector_transform(self.vector_space)
        else:
            assert isinstance(self.source_space, spaces.Box)
            shape = move_channels_last(self.source_space.low[None], self.image_layout).shape[1:]
            self.space = spaces.Box(0, 255, shape, np.uint8)
            self.pixel_scale = pixel_scale or infer_pixel_scale(self.source_space)
            if self.pixel_scale == "bounds":
                self._transform = compute_pixel_transform(self.source_space)
            elif self.pixel_scale != 1:
                self._pixel_table = (np.arange(256) * self.pixel_scale).clip(max=255).astype(np.uint8)
        self.shape = self.space.shape

    @property
    def vector_space(self) -> spaces.Tuple:
        """A space that, when flattened, has the bounds of the unscaled vectors."""
        return spaces.Tuple(part.space for part in self._parts)

    def convert(self, observation: Any) -> np.ndarray:
        return self.convert_batch([observation if self._key is None else observation[self._key]])[0]

    def convert_batch(self, values: Any) -> np.ndarray:
        """Convert N observations, already indexed by `key`, to a new array (N, *shape). Raises InvalidOutputError."""
        try:
            return self._convert_vectors(values) if self.image_layout == "flat" else self._convert_images(values)
        except (ValueError, TypeError, IndexError, KeyError) as error:
            space_name = f"{type(self.source_space).__name__} of shape {self.source_space.shape}"
            raise InvalidOutputError(f"an observation does not fit its space, a {space_name}: {error}") from error

    def scale_by_bounds(self, values: np.ndarray) -> np.ndarray:
        """Apply the scaling that the space's bounds imply to `values` (..., *shape), which have the agent's layout."""
        if self.image_layout == "flat":
            return values if self._transform is None else (values - self._transform[0]) / self._transform[1]
        assert isinstance(self.source_space, spaces.Box)
        if self.pixel_scale != infer_pixel_scale(self.source_space) or values.max() > self.source_space.high.max():
            return values
        if self._transform is None:
            return values if self._pixel_table is None else self._pixel_table[values]
        offsets, factors = (move_channels_last(array[None], self.image_layout)[0] for array in self._transform)
        return ((values - offsets) * factors).clip(0, 255).astype(np.uint8)

    def _move_images_first(self, pixel_scale: PixelScale | None) -> None:
        images = [part for part in self._parts if _is_unambiguous_image(part.space)]
        formats = {part.path: ObservationFormat(part.space, pixel_scale=pixel_scale) for part in images}
        other_parts = [part for part in self._parts if part.path not in formats]
        self._parts = [*map(_create_image_part, formats, formats.values()), *other_parts]
        self.image_shapes = [image_format.shape for image_format in formats.values()]
        if scales := {image_format.pixel_scale for image_format in formats.values()}:
            self.pixel_scale = scales.pop() if len(scales) == 1 else "bounds"

    def _flatten_parts(self, observation: Any) -> np.ndarray:
        return np.concatenate([part.flatten(reduce(operator.getitem, part.path, observation)) for part in self._parts])

    def _convert_vectors(self, values: Any) -> np.ndarray:
        if not isinstance(self.source_space, spaces.Box):
            values = [self._flatten_parts(value) for value in values]
        return self.scale_by_bounds(np.array(values, np.float32).reshape(len(values), *self.shape))

    def _convert_images(self, values: Any) -> np.ndarray:
        images = np.asarray(values)
        if images.shape[1:] != self.source_space.shape:
            raise ValueError(f"its shape is {images.shape[1:]}")
        if images.dtype != np.uint8 and not np.isin(images, np.arange(256)).all():
            raise ValueError(f"its {images.dtype} values are not integers from 0 to 255")
        if self._pixel_table is not None:
            images = self._pixel_table[images.astype(np.uint8, copy=False)]
        elif self._transform is not None:
            offsets, factors = self._transform
            images = ((images - offsets) * factors).clip(0, 255)
        return move_channels_last(images, self.image_layout).astype(np.uint8, order="C")


def get_image_shape(space: gym.Space) -> tuple[int, ...]:
    """Return the shape of a uint8 Box, and () for any other space."""
    return space.shape if isinstance(space, spaces.Box) and space.dtype == np.uint8 else ()


def _resolve_image_layout(space: gym.Space, layout: ImageLayout | None) -> ImageLayout:
    shape = get_image_shape(space)
    if layout is None:
        return infer_image_layout(shape)
    if layout not in get_args(ImageLayout):
        raise UnsupportedError(f"image_layout={layout}: must be one of {', '.join(get_args(ImageLayout))}")
    if layout != "flat" and len(layout) != len(shape):
        raise UnsupportedError(
            f"image_layout={layout} needs a uint8 Box with {len(layout)} axes, "
            f"and the observations have dtype {space.dtype} and shape {space.shape}"
        )
    return layout


def select_space(space: gym.Space, key: str | None) -> gym.Space:
    """Return the entry `key` of a Dict `space`, or `space` itself if `key` is None."""
    if key is None:
        return space
    if not isinstance(space, spaces.Dict) or key not in space.spaces:
        raise UnsupportedError(f"the observation space has no key {key}. {_format_key_hint(space)}".strip(". "))
    return space[key]


def _list_parts(space: gym.Space, path: KeyPath = ()) -> list[tuple[KeyPath, gym.Space]]:
    """Return the path and the space of each leaf of `space`, in the order of `gymnasium.spaces.flatten`."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return [(path, space)]
    children = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
    return [part for key, child in children for part in _list_parts(child, (*path, key))]


def _create_part(root: gym.Space, path: KeyPath, space: gym.Space) -> _Part:
    if is_text_space(space):
        return _Part(path, spaces.Box(0, np.inf, (TEXT_FEATURE_COUNT,)), encode_text)
    if not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        name = "observation" + "".join(f"[{key!r}]" for key in path)
        message = f"{name} is a {type(space).__name__}, which is no image, vector, discrete value or text"
        raise UnsupportedError(f"{message}. {_format_key_hint(root)}".strip(". "))
    return _Part(path, space, partial(spaces.flatten.dispatch(type(space)), space))


def _create_image_part(path: KeyPath, image_format: ObservationFormat) -> _Part:
    def flatten_image(image: Any) -> np.ndarray:
        return image_format.convert(image).ravel() / np.float32(255)

    return _Part(path, spaces.Box(0, 1, image_format.shape), flatten_image)


def _is_unambiguous_image(space: gym.Space) -> bool:
    try:
        return infer_image_layout(get_image_shape(space)) != "flat"
    except UnsupportedError:
        return False


def _format_key_hint(space: gym.Space) -> str:
    return f"Choose one of {', '.join(map(str, space))} with observation_key" if isinstance(space, spaces.Dict) else ""
