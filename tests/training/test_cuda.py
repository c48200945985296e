"""CUDA results against CPU results. Skipped without a CUDA device."""

import warnings

import pytest
import torch

from conspec_repro.config.options import list_options
from conspec_repro.networks.pixels import ImpalaEncoder
from conspec_repro.training.builder import build_trainer
from conspec_repro.training.collectors import collect_episodes
from conspec_repro.training.runner import train_run
from helpers import compose_tiny_run, run_conspec

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture(autouse=True)
def _disable_tf32(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def build_cpu_and_cuda_trainers(*overrides):
    no_dropout = ["backbone.dropout=0"] if "backbone=decision_transformer" in overrides else []
    return [build_trainer(compose_tiny_run(*overrides, *no_dropout, f"device={device}")) for device in ("cpu", "cuda")]


@pytest.mark.parametrize(
    "overrides",
    [f"{group}={name}" for group in ("backbone", "credit", "auxiliary") for name in list_options(group)]
    + ["backbone=rma auxiliary=[unreal,curl,past_policies]"],
)
def test_cuda_metrics_match_cpu(overrides):
    cpu_trainer, cuda_trainer = build_cpu_and_cuda_trainers(*overrides.split())
    for _ in range(4):
        assert cuda_trainer.update() == pytest.approx(cpu_trainer.update(), rel=0.02, abs=0.01)


@pytest.mark.parametrize("backbone", list_options("backbone"))
def test_actor_synchronises_at_most_once_per_step(backbone):
    trainer = build_trainer(compose_tiny_run(f"backbone={backbone}", "device=cuda"))
    for seed in range(3):
        collect_episodes(trainer.envs, trainer.backbone.actor(16), seed)
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        episodes = collect_episodes(trainer.envs, trainer.backbone.actor(16), 3)
        torch.cuda.set_sync_debug_mode("default")
    assert (
        0
        < sum("called a synchronizing" in str(warning.message) for warning in caught_warnings)
        <= len(episodes.observations)
    )


@pytest.mark.parametrize(("full_precision", "tolerance"), [(True, 1e-4), (False, 2e-2)])
def test_impala_on_padded_batch_matches_cpu(full_precision, tolerance):
    encoder, frames = ImpalaEncoder((84, 84, 3), 16, 256, full_precision), torch.randint(256, (37, 84, 84, 3)).byte()
    expected = encoder(frames)
    assert (encoder.cuda()(frames.cuda()).cpu() - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize(("first_device", "second_device"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_run_resumes_on_another_device(first_device, second_device):
    overrides = "auxiliary=value_replay", "backbone=synthrs"
    expected = train_run(compose_tiny_run(*overrides, "updates=6", "out=uninterrupted")).read_metrics()
    train_run(compose_tiny_run(*overrides, "updates=3", f"device={first_device}"))
    directory = train_run(compose_tiny_run(*overrides, "updates=6", f"device={second_device}"))
    assert directory.read_metrics()["entropy"].tolist() == pytest.approx(expected["entropy"].tolist(), abs=1e-3)
    assert run_conspec("evaluate", directory.path, "episodes=16") == 0


def test_sweep_runs_share_one_gpu():
    assert run_conspec("train", "-m", "env.keys=1", "env.wait=2", "device=cuda", "updates=5", "seed=0,1,2") == 0
