"""The strided encoder's kernels are compared with its torch layers, which float64 and CUDA use."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from torch.testing import assert_close

from conspec_repro.networks.kernels.patches import MAX_TABLE_SIZE, deduplicate_patches
from conspec_repro.networks.pixels import StridedEncoder

TOLERANCES = {"rtol": 1e-4, "atol": 1e-4, "check_dtype": False}


def sample_frames(count, shape, noise_fraction):
    """Return frames of one colour, in which `noise_fraction` of the bytes are random."""
    noise = torch.randint(256, (count, *shape), dtype=torch.uint8)
    return noise.where(torch.rand(noise.shape) < noise_fraction, torch.randint(256, shape[2:], dtype=torch.uint8))


def extract_patches(images):
    windows = sliding_window_view(images, (4, 4, images.shape[3]), (1, 2, 3))[:, ::2, ::2]
    return windows.reshape(*windows.shape[:3], -1)


@given(st.integers(1, 5), st.integers(4, 20), st.integers(4, 20), st.sampled_from([1, 3]), st.sampled_from([0.02, 1]))
def test_deduplicate_patches_returns_unique_patches_and_inverse_index(count, rows, columns, channels, noise_fraction):
    images = sample_frames(count, (rows, columns, channels), noise_fraction).numpy()
    patches, index = deduplicate_patches(images)
    assert np.array_equal(patches[index], extract_patches(images))
    assert len(patches) == len(np.unique(patches, axis=0))


def test_deduplicate_patches_accepts_more_patches_than_hash_table_slots():
    images = sample_frames(60, (84, 84, 3), 0.05).numpy()
    patches, index = deduplicate_patches(images)
    assert len(patches) > MAX_TABLE_SIZE
    assert np.array_equal(patches[index], extract_patches(images))


@pytest.mark.parametrize("noise_fraction", [0.002, 1])
@pytest.mark.parametrize(
    ("count", "shape", "channels", "width"),
    [(1, (16, 16, 3), 1, 1), (140, (17, 22, 3), 8, 64), (9, (42, 42, 3), 12, 20), (33, (23, 16, 1), 16, 7)],
)
def test_strided_encoder_outputs_and_gradients_match_torch(count, shape, channels, width, noise_fraction):
    torch.manual_seed(0)  # rounding may flip a ReLU with other samples
    encoder = StridedEncoder(shape, channels, width)
    for layer in (encoder.first, encoder.second, encoder.linear):
        torch.nn.init.normal_(layer.bias, mean=0.2, std=0.2)
    reference = copy.deepcopy(encoder).double()
    frames = sample_frames(count, shape, noise_fraction)
    embeddings, expected = encoder(frames), reference(frames)
    assert_close(embeddings, expected, **TOLERANCES)
    assert np.array_equal(encoder.build_step_function()(frames.numpy()), embeddings.detach().numpy())
    grad = torch.randn_like(embeddings)
    assert_close(
        torch.autograd.grad(embeddings, list(encoder.parameters()), grad),
        torch.autograd.grad(expected, list(reference.parameters()), grad.double()),
        **TOLERANCES,
    )


def test_embedding_does_not_depend_on_other_frames_or_memory_layout():
    encoder = StridedEncoder((16, 16, 3), 8, 16)
    frames = sample_frames(40, (16, 16, 3), 0.01)
    channels_first = frames.permute(0, 3, 1, 2).contiguous().permute(0, 2, 3, 1)
    assert torch.equal(encoder(channels_first[::3]), encoder(frames)[::3])
    assert encoder(frames[:0]).shape == (0, 16)


def test_strided_encoder_propagates_nan():
    encoder = StridedEncoder((16, 16, 3), 8, 16)
    torch.nn.init.constant_(encoder.first.bias, torch.nan)
    assert encoder(sample_frames(2, (16, 16, 3), 1)).isnan().all()


@pytest.mark.parametrize(("shape", "dtype"), [((16, 16, 1), torch.uint8), ((16, 16, 3), torch.float32)])
def test_strided_encoder_rejects_other_frame_formats(shape, dtype):
    with pytest.raises(ValueError, match="expected uint8 frames"):
        StridedEncoder((16, 16, 3), 8, 16)(torch.zeros(2, *shape, dtype=dtype))
