import copy

import pytest
import torch

from conspec_repro.networks.optimiser import Adam


def create_network():
    torch.manual_seed(0)
    return torch.nn.ModuleList([torch.nn.Linear(3, 2), torch.nn.Linear(3, 2)])


def backpropagate(network, step):
    """The second layer gets a gradient only in odd steps."""
    inputs = torch.randn(5, 3, generator=torch.manual_seed(step))
    sum(layer(inputs).square().sum() for layer in network[: 1 + step % 2]).backward()


@pytest.mark.parametrize("weight_decay", [0, 0.1])
@pytest.mark.parametrize("max_grad_norm", [None, 0.01, 1000])
@pytest.mark.parametrize("use_kernels", [True, False])
def test_adam_matches_torch_with_clipping(weight_decay, max_grad_norm, use_kernels, monkeypatch):
    monkeypatch.setattr("conspec_repro.networks.optimiser.prefers_cpu_kernels", lambda _: use_kernels)
    network, expected_network = create_network(), create_network()
    arguments = 0.1, (0.8, 0.9), 1e-2, weight_decay
    optimiser = Adam(network.parameters(), *arguments)
    expected_optimiser = torch.optim.AdamW(expected_network.parameters(), *arguments)
    for step in range(5):
        optimiser.zero_grad()
        expected_optimiser.zero_grad()
        backpropagate(network, step)
        backpropagate(expected_network, step)
        expected_norm = torch.nn.utils.clip_grad_norm_(expected_network.parameters(), max_grad_norm or torch.inf)
        expected_optimiser.step()
        torch.testing.assert_close(optimiser.step(max_grad_norm), expected_norm)
    torch.testing.assert_close(network.state_dict(), expected_network.state_dict())


def test_adam_loads_partial_torch_state_in_place():
    network = create_network()
    source = torch.optim.Adam(network.parameters(), 0.5)
    backpropagate(network, 0)
    source.step()
    optimiser = Adam(network.parameters(), 0.1)
    backpropagate(network, 1)
    optimiser.step()
    tensors = [copy.copy(state) for state in optimiser.state.values()]
    optimiser.load_state_dict(source.state_dict())
    torch.testing.assert_close(tensors[:2], list(source.state_dict()["state"].values()))
    assert not any(tensor.any() for state in tensors[2:] for tensor in state.values())
    assert optimiser.lr == 0.1
