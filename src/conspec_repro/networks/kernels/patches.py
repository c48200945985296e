"""Deduplication of the overlapping 4x4 patches that a convolution with stride 2 reads."""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from conspec_envs.compilation import compile_kernel

PATCH_SIDE, STRIDE = 4, 2
INITIAL_CAPACITY = 1 << 15  # patches; room for all of a large batch's would cost more in page faults than the search
HASH_BITS = 16
MAX_TABLE_SIZE = 1 << HASH_BITS  # the hash table must fit the L2 cache
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio


def deduplicate_patches(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split `images` (N, H, W, C) into patches.

    Returns:
        The distinct patches (U, 16 * C), each in (row, column, channel) order, and the uint32 index (N, H', W') of the
        patch at each output position. A patch may be listed again after the hash table has been full.
    """
    count, height, width, channels = images.shape
    pixel_bytes = channels * images.itemsize
    pixels = np.ascontiguousarray(images).view(_get_pixel_dtype(pixel_bytes))[..., 0]
    index = np.empty((count, count_patches(height), count_patches(width)), np.uint32)
    differences = np.empty((height, width), pixels.dtype)
    table = np.zeros(min(1 << (2 * index.size).bit_length(), MAX_TABLE_SIZE), np.uint32)
    words = np.empty((min(index.size, INITIAL_CAPACITY), PATCH_SIDE**2 * pixel_bytes // 8), np.uint64)
    image_count, patch_count = _index_patches(pixels, differences, table, words, 0, index)
    while image_count < count:
        words.resize((min(2 * len(words), index.size), words.shape[1]), refcheck=False)
        added_count, patch_count = _index_patches(
            pixels[image_count:], differences, table, words, patch_count, index[image_count:]
        )
        image_count += added_count
    return words[:patch_count].view(images.dtype), index


def count_patches(side: int) -> int:
    """Return the number of patches along an image axis of `side` pixels."""
    return (side - PATCH_SIDE) // STRIDE + 1


@functools.cache
def _get_pixel_dtype(byte_count: int) -> np.dtype:
    """Return a record type of `byte_count` bytes, which makes the size of a patch a compile-time constant."""
    return np.dtype([("bytes", np.uint8, (byte_count,))])


@compile_kernel()
def _index_patches(
    pixels: np.ndarray,
    differences: np.ndarray,
    table: np.ndarray,
    patches: np.ndarray,
    patch_count: int,
    index: np.ndarray,
) -> tuple[int, int]:
    """Fill `index` and append to the `patch_count` rows of `patches`, for as many images as are certain to fit.

    Return that number of images, and the new `patch_count`.

    A patch that equals its left neighbour needs no lookup. The others use the hash `table`, with linear probing. Its
    entries are row numbers plus one, and it is cleared whenever it is half full. `differences` is a scratch image.
    """
    for image in range(len(pixels)):
        if patch_count + index.shape[1] * index.shape[2] > len(patches):
            return image, patch_count
        image_pixels = pixels[image]
        _compare_columns(image_pixels.view(np.uint8), STRIDE * pixels.itemsize, differences.view(np.uint8))
        for row in range(index.shape[1]):
            entry = np.uint32(0)
            for column in range(index.shape[2]):
                difference = np.uint64(column == 0)
                for word in _load_words(differences, STRIDE * row, STRIDE * column, 1):
                    difference |= word
                if difference:
                    words = _load_words(image_pixels, STRIDE * row, STRIDE * column, PATCH_SIDE)
                    slot = _find_slot(table, patches, words)
                    entry = table[slot]
                    if not entry:
                        for offset, word in enumerate(words):
                            patches[patch_count, offset] = word
                        patch_count += 1
                        entry = table[slot] = np.uint32(patch_count)
                        if patch_count % (MAX_TABLE_SIZE // 2) == 0:
                            table.fill(0)
                index[image, row, column] = entry - 1
    return len(pixels), patch_count


@register_jitable(forceinline=True)
def _find_slot(table: np.ndarray, patches: np.ndarray, words: tuple[np.uint64, ...]) -> np.uint64:
    """Return the slot of `table` that refers to the patch `words`, or else the empty slot in which to insert it."""
    patch_hash, factor = np.uint64(0), HASH_MULTIPLIER
    for word in words:
        patch_hash += word * factor
        factor *= HASH_MULTIPLIER
    slot_mask = np.uint64(len(table) - 1)
    slot = (patch_hash >> np.uint64(64 - HASH_BITS)) & slot_mask
    while table[slot]:
        row = np.uint32(table[slot] - 1)
        difference = np.uint64(0)
        for offset, word in enumerate(words):
            difference |= word ^ patches[row, offset]
        if not difference:
            break
        slot = (slot + np.uint64(1)) & slot_mask
    return slot


@register_jitable
def _compare_columns(image: np.ndarray, shift: int, differences: np.ndarray) -> None:
    """Set `differences[y, x]` to zero only if the bytes `image[y : y + 4, x]` equal `image[y : y + 4, x - shift]`."""
    values, outputs = image.reshape(-1), differences.reshape(-1)[shift:]
    row_bytes = image.shape[1]
    for offset in range(len(outputs) - (PATCH_SIDE - 1) * row_bytes):
        difference = np.uint8(0)
        for row in range(PATCH_SIDE):
            start = offset + row * row_bytes
            difference |= values[np.uintp(start)] ^ values[np.uintp(start + shift)]
        outputs[offset] = difference


@intrinsic(prefer_literal=True)
def _load_words(_: Any, pixels: Any, top: Any, left: Any, height: Any) -> Any:
    """Return `pixels[top : top + height, left : left + 4]` as a tuple of uint64. `height` must be a constant."""
    if not isinstance(height, types.IntegerLiteral):
        return None
    row_bits = 8 * PATCH_SIDE * pixels.dtype.size
    word_count = -(-height.literal_value * row_bits // 64)
    words_type = types.UniTuple(types.uint64, word_count)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(pixels)(context, builder, arguments[0])
        first_row, column = arguments[1:3]
        patch_type = ir.IntType(64 * word_count)
        patch = patch_type(0)
        for offset in range(height.literal_value):
            row = builder.add(first_row, first_row.type(offset))
            pointer = cgutils.get_item_pointer(context, builder, pixels, array, [row, column])
            bits = builder.load(builder.bitcast(pointer, ir.IntType(row_bits).as_pointer()), align=1)
            patch = builder.or_(patch, builder.shl(builder.zext(bits, patch_type), patch_type(offset * row_bits)))
        shifted = [builder.lshr(patch, patch_type(64 * offset)) for offset in range(word_count)]
        return context.make_tuple(builder, words_type, [builder.trunc(bits, ir.IntType(64)) for bits in shifted])

    return words_type(pixels, top, left, height), generate
