import os
import sys
from pathlib import Path

import hydra
import numpy as np
import pytest
import torch
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig

import conspec_repro
from conspec_repro import UserError, build_figure, compose_settings, evaluate_run, load_run, train, train_sweep
from helpers import TINY

OVERRIDES = [*TINY, "credit=none", "updates=3"]


def read_process_state():
    torch_state = torch.get_rng_state().tolist(), torch.get_num_threads()
    variables = {key: value for key, value in os.environ.items() if not key.startswith("TORCH")}  # torch sets these
    return [*sys.argv], [*sys.path], variables, Path.cwd(), torch_state, GlobalHydra.instance().hydra


def test_every_public_name_imports():
    assert all(getattr(conspec_repro, name).__name__ == name for name in conspec_repro.__all__)


def test_training_and_evaluation_return_data_and_restore_the_process_state(capsys):
    torch.set_num_threads(2)
    expected_state = read_process_state()
    rows = []
    run = train(compose_settings(OVERRIDES), callbacks=[rows.append])
    assert [row["return"] for row in rows] == run.read_metrics()["return"].tolist()
    loaded = load_run(str(run.path))
    assert loaded.settings == compose_settings(OVERRIDES)
    actions, _ = loaded.load_agent().actor(2)(np.zeros((2, 5, 5, 3), np.uint8), np.zeros(2))
    assert actions.shape == (2,)
    first, second = (evaluate_run(loaded, 32, seed=1, overrides=["env.wait=3"]) for _ in range(2))
    assert first.returns.tolist() == second.returns.tolist()
    assert first.mean_return == 10 * first.success_rate
    assert first.gif_path.exists()
    assert read_process_state() == expected_state
    assert capsys.readouterr() == ("", "")


def test_evaluations_with_long_overrides_do_not_overwrite_each_other():
    run = train(compose_settings(OVERRIDES))
    for seed in (0, 1):
        evaluate_run(run, 1, seed, overrides=[f"env.apple_reward=0.{'1' * 120}"])
    assert len(list(run.path.glob("evaluations/*.json"))) == 2


def test_sweeps_and_figures_work_inside_another_hydra_application(monkeypatch):
    figure = {"title": "T", "seeds": 2, "overrides": OVERRIDES, "conditions": {"a": {}}, "panels": [{"kind": "curves"}]}
    Path("mine.yaml").write_text(yaml.safe_dump(figure))
    monkeypatch.setattr(sys, "argv", ["application", "+last_seed=3", "hydra/job_logging=none", "hydra.job.name=outer"])
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
    outputs = []

    @hydra.main("pkg://conspec_repro.configs")
    def run_application(config):
        expected_state = read_process_state()
        outputs.append(build_figure("mine.yaml", ["hydra/launcher=basic"]))
        outputs.append(train_sweep([*OVERRIDES, f"seed=range({config.last_seed})"], worker_count=1))
        assert read_process_state() == expected_state
        assert HydraConfig.get().job.name == "outer"

    run_application()
    figure_output, runs = outputs
    assert figure_output.image_path == Path("runs/figures/mine/laptop/figure.png").absolute()
    assert list(figure_output.results.conditions["a"].curves) == [0, 1]
    assert [(run.settings.seed, len(run.read_metrics())) for run in runs] == [(0, 3), (1, 3), (2, 3)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: compose_settings("env.keys=2"), "must be a list of strings"),
        (lambda: train_sweep(["seed=0,1"], worker_count=0), "worker_count=0"),
        (lambda: train(compose_settings(["credit.held_fixed=true"])), "needs init_from"),
        (lambda: load_run("absent"), "absent is not a run"),
    ],
)
def test_invalid_arguments_raise_user_error_and_write_nothing(call, message):
    with pytest.raises(UserError, match=message):
        call()
    assert not list(Path().iterdir())
