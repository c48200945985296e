"""Each CPU kernel is compared with the torch layer that CUDA uses."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import oracles
from conspec_repro.networks import linear
from conspec_repro.networks.convolution import BoardConvolution
from conspec_repro.networks.deduplication import deduplicate_rows
from conspec_repro.networks.encoders import BoardEncoder
from conspec_repro.networks.gru import GRU
from conspec_repro.networks.kernels import gru as gru_kernels
from conspec_repro.networks.kernels import matmul as matmul_kernels
from conspec_repro.networks.kernels import simd

TOLERANCES = {"rtol": 1e-4, "atol": 2e-5, "check_dtype": False}


@given(st.integers(1, 140), st.integers(1, 140), st.integers(1, 140), st.floats(0, 1), st.booleans(), st.booleans())
def test_matmul_matches_torch_at_any_size(rows, depth, columns, density, transpose_left, transpose_right):
    left = torch.randn(depth, rows).T if transpose_left else torch.randn(rows, depth)
    right = torch.randn(columns, depth).T if transpose_right else torch.randn(depth, columns)
    left *= torch.rand(rows, depth) < density
    assert_close(torch.from_numpy(matmul_kernels.matmul(left.numpy(), right.numpy())), left @ right, **TOLERANCES)


def test_matmul_row_is_identical_in_sparse_and_dense_blocks_and_propagates_nan():
    left, right = torch.randn(9, 150).numpy(), torch.randn(150, 70).numpy()
    left[0, torch.rand(150) < 0.9] = 0
    assert np.array_equal(matmul_kernels.matmul(left[:1], right)[0], matmul_kernels.matmul(left, right)[0])
    left[0, 140] = np.nan
    assert np.isnan(matmul_kernels.matmul(left[:1], right)).all()


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("relu", [True, False])
def test_linear_outputs_and_gradients_match_torch(monkeypatch, bias, relu):
    monkeypatch.setattr(simd, "HAS_AVX2", True)  # the kernel is correct on any CPU
    layer = linear.Linear(70, 67, bias, relu)
    inputs, grad = torch.randn(90, 70).relu().requires_grad_(), torch.randn(90, 67)
    actual, expected = layer(inputs), torch.nn.functional.linear(inputs, layer.weight, layer.bias)
    expected = expected.relu() if relu else expected
    assert type(actual.grad_fn) is not type(expected.grad_fn)
    assert_close(actual, expected, **TOLERANCES)
    leaves = [inputs, *layer.parameters()]
    assert_close(torch.autograd.grad(actual, leaves, grad), torch.autograd.grad(expected, leaves, grad), **TOLERANCES)


@given(st.integers(1, 12), st.integers(1, 9), st.sampled_from([1, 7, 16, 64, 96]))
def test_gru_states_and_gradients_match_torch(step_count, batch_size, width):
    module = GRU(5, width)
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=width**-0.5)
    reference = copy.deepcopy(module).double()
    inputs, index = torch.randn(6, 5, requires_grad=True), torch.randint(6, (step_count, batch_size))
    grad = torch.randn(step_count, batch_size, width)
    states, expected = module(inputs, index), reference(inputs.double(), index)
    assert_close(states, expected, **TOLERANCES)
    assert_close(
        torch.autograd.grad(states, [inputs, *module.parameters()], grad),
        torch.autograd.grad(expected, [inputs, *reference.parameters()], grad.double()),
        **TOLERANCES,
    )
    step = module.build_step_function(batch_size)
    assert_close(
        torch.from_numpy(np.stack([step(inputs[row].detach().numpy()) for row in index])), expected, **TOLERANCES
    )


def test_tanh_is_accurate_and_propagates_nan():
    points = np.linspace(-30, 30, 6001, dtype=np.float32)
    assert max(abs(gru_kernels.tanh(x) - np.tanh(float(x))) for x in points) < 5e-7
    assert np.isnan(gru_kernels.tanh(np.float32("nan")))


@given(st.integers(1, 70), st.integers(1, 7), st.integers(1, 7), st.integers(1, 9))
def test_board_encoder_matches_oracle(count, rows, columns, channels):
    encoder = BoardEncoder((rows, columns, 3), channels, 10)
    torch.nn.init.normal_(encoder.convolution.bias)
    torch.nn.init.normal_(encoder.linear.bias)
    frames = torch.randint(256, (count, rows, columns, 3), dtype=torch.uint8)
    expected = oracles.encode_frames(copy.deepcopy(encoder).double(), frames)
    assert_close(encoder(frames), expected, **TOLERANCES)
    assert_close(torch.from_numpy(encoder.build_step_function()(frames.numpy())), expected, **TOLERANCES)
    with torch.no_grad():
        assert_close(encoder(frames), expected, **TOLERANCES)


@given(st.integers(1, 70), st.integers(1, 7), st.integers(1, 7), st.integers(1, 4), st.integers(1, 9))
def test_board_convolution_outputs_and_gradients_match_torch(count, rows, columns, in_channels, channels):
    module = BoardConvolution(in_channels, channels)
    reference = copy.deepcopy(module).double()
    frames = torch.randint(256, (count, rows, columns, in_channels), dtype=torch.uint8)
    features, expected = module(frames), reference(frames)
    assert type(features.grad_fn) is not type(expected.grad_fn)
    assert_close(features, expected, **TOLERANCES)
    grad = torch.randn_like(features) * ((features > 0) == (expected > 0))  # rounding may flip a ReLU
    assert_close(
        torch.autograd.grad(features, list(module.parameters()), grad),
        torch.autograd.grad(expected, list(reference.parameters()), grad.double()),
        **TOLERANCES,
    )


@given(st.integers(1, 300), st.integers(1, 6), st.sampled_from([torch.uint8, torch.float32]))
def test_deduplicate_rows_returns_unique_rows_and_inverse_index(count, size, dtype):
    rows = torch.randint(3, (count, size)).to(dtype)
    unique_rows, index = deduplicate_rows(rows)
    assert torch.equal(unique_rows[index], rows)
    assert len(unique_rows) == len(rows.unique(dim=0))
