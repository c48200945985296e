"""Execute docs/tutorial.md from top to bottom. Only its first run has the documented budget."""

import json
from pathlib import Path

import pandas as pd
from manual import list_commands, run_command, write_example_files
from PIL import Image

from conspec_repro import load_run

BUDGET, TINY_BUDGET = "env_steps=10_000", "env_steps=900"


def test_tutorial_commands_train_agents_and_build_the_figure():
    write_example_files("tutorial.md")
    figure_path = Path("comparison.yaml")
    figure_path.write_text(figure_path.read_text().replace(BUDGET, TINY_BUDGET).replace("seeds: 5", "seeds: 1"))
    train, evaluate, script, *commands = list_commands("tutorial.md")
    assert len(commands) == 8

    run_command(train)
    (run_path,) = Path().glob(evaluate.pop())
    run_command([*evaluate, str(run_path)])
    assert run_command(script)["run"].path.samefile(run_path)
    metrics = load_run(run_path).read_metrics()
    assert metrics["success"][-5:].mean() > 0.8 > metrics["success"][0]
    assert metrics["bonus"].iloc[-1] > 0
    assert any(run_path.rglob("events.out.tfevents.*"))
    gif_path, _ = run_path.glob("evaluations/*.gif")
    with Image.open(gif_path) as gif:
        assert gif.convert("RGB").getpixel((315, 160)) == (0, 158, 115)  # the door

    for command in commands:
        # Only the sweep of the user-defined shaper starts worker processes, which must find its files.
        is_sequential = {"-m", "search", "figure"} & set(command) and "shapers=[novelty.yaml]" not in command
        arguments = [argument.replace(BUDGET, TINY_BUDGET) for argument in command]
        run_command(arguments + ["hydra/launcher=basic"] * bool(is_sequential))

    stacked_runs = [load_run(path) for path in Path("runs").glob("*novelty*")]
    assert len(stacked_runs) == 3  # the figure reuses one run of the sweep
    for run in stacked_runs:
        metrics = run.read_metrics()
        assert (metrics["novelty.bonus"] > 0).all()
        assert "success_buffer_full" in metrics
    assert len(pd.read_csv("search/trials.csv")) == 4
    results_directory = Path("runs/figures/comparison/laptop")
    assert len(json.loads((results_directory / "claims.json").read_text())) == 2  # one per task
    assert len(pd.read_csv(results_directory / "scores.csv")) == 6
    assert (results_directory / "figure.pdf").read_bytes().startswith(b"%PDF")
    for name in ("table.tex", "aggregate.tex"):
        assert "ConSpec + novelty" in (results_directory / name).read_text()
    assert "ConSpec in the corridor" in Path("runs/report.html").read_text("utf-8")
    assert Path("runs/plots/table.csv").exists()
    assert Path("seeds.pdf").exists()
