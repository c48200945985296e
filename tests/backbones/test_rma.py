import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional
from torch.testing import assert_close

from conspec_repro.config.compose import compose_run
from conspec_repro.networks.memory_core import MemoryCore
from conspec_repro.training.builder import build_trainer
from conspec_repro.training.collectors import collect_episodes
from helpers import compose_tiny_run, create_countdown_envs


def run_reference_core(core, projected):
    """Process one episode (T, hidden_width), with a ring buffer as the memory and torch's LSTM cell."""
    weights, biases, units = core.weights, core.biases, core.units
    memory, outputs, all_strengths = projected.new_zeros(core.capacity, core.latent), [], []
    states, read = [(projected.new_zeros(1, units),) * 2] * 2, projected.new_zeros(core.heads * core.latent)
    torch_order = torch.arange(4 * units).view(4, units)[[0, 1, 3, 2]].flatten()
    for t, inputs in enumerate(projected):
        hidden = (inputs + weights[0] @ torch.cat([states[0][0][0], states[1][0][0], read]) + biases[0]).tanh()
        activations = [weights[1] @ hidden + biases[1]]
        for lstm in range(2):
            weight, bias = weights[2 + lstm][torch_order], biases[2 + lstm][torch_order]
            weight_blocks = weight[:, :-units], weight[:, -units:]
            states[lstm] = torch.lstm_cell(torch.cat(activations)[None], states[lstm], *weight_blocks, bias, 0 * bias)
            activations.append(states[lstm][0][0])
        query = weights[4] @ torch.cat(activations[1:]) + biases[4]
        strengths, reads = functional.softplus(query[core.heads * core.latent :]), [read[:0]]
        for key, strength in zip(query.split(core.latent), strengths, strict=False):
            cosines = memory @ key / ((memory.square().sum(1) + 1e-6) * (key @ key + 1e-6)).sqrt()
            scores, rows = (strength * cosines).topk(core.top_k)
            reads.append(scores.softmax(0) @ memory[rows])
        read, memory = torch.cat(reads), memory.clone()
        memory[t % core.capacity] = activations[0].detach()
        outputs.append(torch.cat([*activations, read]))
        all_strengths.append(strengths)
    return torch.stack(outputs), torch.stack(all_strengths)


def compute_outputs_and_gradients(core, projected, run):
    core, projected = copy.deepcopy(core).to(projected.dtype), projected.clone().requires_grad_()
    outputs, strengths = run(core, projected)
    (outputs.sin().sum() + strengths.square().sum()).backward()
    return [tensor.float() for tensor in (outputs, strengths, projected.grad, *(p.grad for p in core.parameters()))]


@given(st.integers(2, 24), st.integers(1, 5), st.integers(0, 5), st.integers(1, 6), st.sampled_from([0, 3, 100]))
def test_kernel_and_torch_core_match_reference(step_count, batch_size, heads, top_k, extra_rows):
    torch.manual_seed(step_count)
    core, projected = MemoryCore(9, 5, 3, heads, top_k, top_k + extra_rows), torch.randn(step_count, batch_size, 9)

    def run_reference(core, projected):
        results = [run_reference_core(core, episode) for episode in projected.unbind(1)]
        return [torch.stack(activations, 1) for activations in zip(*results, strict=True)]

    expected = compute_outputs_and_gradients(core, projected.double(), run_reference)
    for inputs in (projected, projected.double()):  # float32 uses the kernel
        assert_close(compute_outputs_and_gradients(core, inputs, lambda c, x: c(x)[:2]), expected, rtol=1e-3, atol=1e-3)


def test_read_rows_are_the_steps_that_wrote_them():
    core, projected = MemoryCore(9, 5, 3, 2, 4, 70), torch.randn(150, 1, 9)
    with torch.no_grad():
        for output in (core(projected), copy.deepcopy(core).double()(projected.double())):
            latents, rows = output.outputs[:, 0, :5], output.rows[:, 0].long()
            written = rows < torch.arange(150)[:, None, None]
            read = ((output.weights[:, 0] * written)[..., None] * latents[rows * written]).sum(2)
            assert_close(read.flatten(1), output.outputs[:, 0, -10:], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("convolutions", ["null", "[3,2]"])
def test_inference_and_training_outputs_match(convolutions):
    trainer = build_trainer(
        compose_tiny_run("backbone=rma", "env.wait=90", "env.apple_reward=1", f"backbone.convolutions={convolutions}")
    )
    for seed in range(2):  # the memory must reset between batches
        episodes = collect_episodes(trainer.envs, trainer.backbone.actor(16), seed)
    history = episodes.recorded["history"]
    assert history[0].tolist() == [[1, 0, 0, 0, 0]] * 16
    assert history[1:, :, :4].argmax(2).equal(episodes.actions)
    assert history[1:, :, 4].equal(episodes.rewards)
    outputs = trainer.backbone.network(episodes.observations, history)
    assert_close(outputs.logits, episodes.recorded["logits"], rtol=1e-3, atol=1e-4)
    assert_close(outputs.values, episodes.recorded["values"], rtol=1e-3, atol=1e-4)


def test_gradient_matches_reference_loss():
    rma = build_trainer(
        compose_tiny_run("backbone=rma", "backbone.read_tolerance=0.7", "backbone.read_weight=0.3")
    ).backbone
    episodes, network = collect_episodes(create_countdown_envs(), rma.actor(3), 0), copy.deepcopy(rma.network)
    rewards, total = episodes.rewards * 3, 0  # shaped rewards affect only the returns
    for k, length in enumerate(episodes.lengths.tolist()):
        history = episodes.recorded["history"][: length + 1, k]
        outputs = network(episodes.observations[: length + 1, k, None], history[:, None])
        logits, values, strengths, latents = (tensor[:, 0] for tensor in outputs[:4])
        next_value = target = 0 if episodes.terminated[k] else values[length].item()
        for t in reversed(range(length)):
            target = rewards[t, k] + 0.92 * (0.08 * next_value + 0.92 * target)
            next_value, policy = values[t].item(), torch.distributions.Categorical(logits=logits[t])
            total += -policy.log_prob(episodes.actions[t, k]) * (target - next_value) - 0.1 * policy.entropy()
            total += 0.4 * 0.5 * (target - values[t]) ** 2 + 0.3 * strengths[t].clamp(min=0.7).sum()
            image, decoded = network.image_decoder(latents[t, None])[0], network.history_decoder(latents[t])
            total += 50 * functional.binary_cross_entropy(image.sigmoid(), episodes.observations[t, k] / 255)
            total += functional.cross_entropy(decoded[:4], episodes.actions[t - 1, k] if t else torch.tensor(0))
            total += 0.5 * (decoded[4] - (episodes.rewards[t - 1, k] if t else 0)) ** 2
    (total / 3).backward()
    rma.update(episodes, rewards, hold_policy=False)
    assert_close(
        [p.grad for p in rma.network.parameters()], [p.grad for p in network.parameters()], rtol=1e-3, atol=1e-4
    )


def test_value_gradient_is_clamped_for_large_rewards():
    rma = build_trainer(compose_tiny_run("backbone=rma")).backbone
    episodes = collect_episodes(create_countdown_envs(), rma.actor(3), 0)
    rma.update(episodes, episodes.rewards * 1e6, hold_policy=False)
    assert rma.network.baseline[2].bias.grad.item() == -10 * 7


def test_reconstruction_trains_while_policy_update_is_skipped():
    trainer = build_trainer(compose_tiny_run("backbone=rma", "credit=none", "env.keys=8", "env.wait=1", "batch_size=2"))
    policy = copy.deepcopy(trainer.backbone.network.policy.state_dict())
    rows = [trainer.update() for _ in range(15)]
    assert all(row["policy_held"] for row in rows)
    assert rows[-1]["image_loss"] < 0.97 * rows[0]["image_loss"]
    assert_close(trainer.backbone.network.policy.state_dict(), policy, rtol=0, atol=0)


class DelayedMatchEnv(gym.vector.VectorEnv):
    """Shows one of four cues, then noise, and rewards a final action that equals the cue's index."""

    metadata = {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}  # noqa: RUF012
    num_envs, delay = 16, 40

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count, self.cue = 0, self.np_random.integers(4, size=16)
        return self.render_frames(), {}

    def render_frames(self):
        frames = np.zeros((16, 5, 5, 3), np.uint8)
        if self.step_count < 5:
            frames[..., 0], frames[np.arange(16), self.cue] = 255, 255
        elif self.step_count < self.delay:
            frames[np.arange(16), self.np_random.integers(4, size=16)] = 255
        else:
            frames[..., 0] = 255
        return frames

    def step(self, actions):
        self.step_count += 1
        terminated = np.full(16, self.step_count > self.delay)
        is_correct = terminated & (actions == self.cue)
        return self.render_frames(), 10.0 * is_correct, terminated, np.zeros(16, bool), {"is_success": is_correct}


def test_memory_solves_delayed_match_task_that_lstms_alone_fail():
    def measure_success(heads):
        settings = ["backbone=rma", "credit=none", "device=cpu", "backbone.top_k=10", f"backbone.read_heads={heads}"]
        trainer = build_trainer(compose_run([*settings, "seed=1000"]))
        trainer.envs = DelayedMatchEnv()
        return np.mean([trainer.update()["success"] for _ in range(160)][-20:])

    assert measure_success(heads=3) > 0.8
    assert measure_success(heads=0) < 0.4
