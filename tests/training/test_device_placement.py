"""The CUDA code paths, on a fake GPU."""

import pytest
import torch
from gymnasium.spaces import Box

from conspec_repro import ConSpec
from conspec_repro.config.compose import compose_run
from conspec_repro.config.options import list_options
from conspec_repro.training import builder, runner
from conspec_repro.training.checkpoints import load_checkpoint, save_checkpoint
from conspec_repro.training.collectors import collect_episodes
from conspec_repro.training.runner import train_run
from fake_gpu import CUDA, FakeGPU
from helpers import compose_tiny_run, run_conspec

PIXELS = "env=orange_tree env.size=16 batch_size=4 credit.success=top credit.sample_size=2"
ALL_OBJECTIVES = f"auxiliary=[{','.join(name for name in list_options('auxiliary') if name != 'none')}]"


@pytest.fixture
def gpu(monkeypatch):
    fake_gpu = FakeGPU()
    monkeypatch.setattr(builder, "choose_device", lambda settings: torch.device(settings.device))
    monkeypatch.setattr(runner, "choose_device", lambda settings: torch.device("cpu"))  # skips the GPU name query
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: fake_gpu)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    # With a CUDA build of torch, nn.GRU.to("cuda") would call a cuDNN operator on the mock's CPU tensors.
    monkeypatch.setattr(torch.backends.cudnn, "enabled", False)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    return fake_gpu


@pytest.mark.parametrize(
    "operation",
    [
        lambda gpu_tensor, cpu_tensor: gpu_tensor + cpu_tensor,
        lambda gpu_tensor, cpu_tensor: (2 * gpu_tensor).numpy(),
        lambda gpu_tensor, cpu_tensor: cpu_tensor[gpu_tensor.long()],
        lambda gpu_tensor, cpu_tensor: gpu_tensor.index_select(0, cpu_tensor.long()),
        lambda gpu_tensor, cpu_tensor: torch.nn.Linear(2, 2).to(CUDA)(cpu_tensor),
    ],
)
def test_fake_gpu_rejects_mixed_devices(gpu, operation):
    with gpu, pytest.raises((RuntimeError, TypeError), match=r"both devices|NumPy"):
        operation(torch.ones(2, device=CUDA), torch.ones(2))


@pytest.mark.parametrize(
    "override_text",
    [f"{group}={name}" for group in ("backbone", "credit") for name in list_options(group)]
    + [f"backbone={name} {ALL_OBJECTIVES}" for name in ("ppo", "rma")]
    + ["backbone=tvt credit=conspec_early", "backbone=synthrs credit.sample_size=1 credit.top_k=2"]
    + [f"{PIXELS} encoder=impala", f"{PIXELS} backbone=rma auxiliary=[curl,pixel_control]"]
    + ["env=gymnasium env.max_steps=12 credit=conspec_eq3"]
    + ["env=gymnasium env.id=Pendulum-v1 env.max_steps=6 backbone=ppo_mlp credit=conspec_early"],
)
def test_gpu_metrics_match_cpu_before_and_after_resume(gpu, override_text, tmp_path):
    overrides = override_text.split() + ["backbone.dropout=0"] * ("decision_transformer" in override_text)
    cpu_trainer = builder.build_trainer(compose_tiny_run(*overrides))
    expected = [cpu_trainer.update() for _ in range(3)]
    save_checkpoint(tmp_path / "saved.pt", cpu_trainer.state_dict())
    expected.append(cpu_trainer.update())
    with gpu:
        fresh, resumed = (builder.build_trainer(compose_tiny_run(*overrides, "device=cuda")) for _ in range(2))
        resumed.load_state_dict(load_checkpoint(tmp_path / "saved.pt"))
        actual = [trainer.update() for trainer in (fresh, fresh, fresh, resumed)]
    assert gpu.sync_count
    assert actual == [pytest.approx(metrics, rel=0.02, abs=0.01) for metrics in expected]


@pytest.mark.parametrize("backbone", list_options("backbone"))
def test_actor_synchronises_at_most_once_per_step(gpu, backbone):
    with gpu:
        trainer = builder.build_trainer(compose_tiny_run(f"backbone={backbone}", "device=cuda"))
        actor, gpu.sync_count = trainer.backbone.actor(16), 0
        step_count = len(collect_episodes(trainer.envs, actor, 0).observations)
    assert 0 < gpu.sync_count <= step_count


def test_cuda_runs_disable_tf32(gpu):
    with gpu:
        builder.build_trainer(compose_tiny_run("device=cuda"))
    assert not torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize(("preset", "expected"), [("laptop", "cpu"), ("paper", "cuda")])
def test_auto_device_depends_on_preset(preset, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert builder.choose_device(compose_run([f"preset={preset}"])).type == expected


def test_commands_and_warm_start_accept_gpu_run(gpu):
    with gpu:
        run = train_run(compose_tiny_run("updates=4", "keep_every=2", "device=cuda")).path
        assert run_conspec("evaluate", run, "episodes=4") == run_conspec("inspect", run) == 0
        assert run_conspec("inspect", run, "--probe") == 0
        for override in ("credit.held_fixed=true", "freeze_representation=true"):
            assert (
                len(
                    train_run(compose_tiny_run("updates=2", f"init_from={run}", override, "device=cuda")).read_metrics()
                )
                == 2
            )


def test_drop_in_returns_bonuses_on_input_device(gpu):
    def compute_bonuses(device):
        module = ConSpec(Box(0, 1, (3,)), seed=0, device=device, buffer_size=2, score_floor=0)
        observations, rewards = torch.rand(4, 6, 3, generator=torch.manual_seed(0)), torch.eye(4, 6)
        rewards[2:] = 0
        return module(observations.to(device), rewards.to(device))

    with gpu:
        gpu_bonuses = compute_bonuses("cuda")
        assert gpu_bonuses.is_cuda
        assert gpu_bonuses.any()
        torch.testing.assert_close(gpu_bonuses.cpu(), compute_bonuses("cpu"))
