"""Time every command in a new process, relative to `import torch` and optionally to another `conspec` executable.

The executables take turns, each in its own directory. Every figure is the median of the repeats, after one warm-up.
"""

import argparse
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from conspec_repro.config.compose import compose_runs
from conspec_repro.config.overrides import expand_sweep
from conspec_repro.runs.metrics import FIRST_COLUMNS
from conspec_repro.training.builder import build_trainer

REPOSITORY = Path(__file__).resolve().parents[1]
TRAIN = "train env.keys=1 updates=20"  # creates the run directory RUN
SCRATCH_DIRECTORY = "scratch"  # deleted before every command
SWEEP = f"train -m env.keys=2 out={SCRATCH_DIRECTORY}"
SUITES = {
    "commands": [
        "--help",
        "list",
        TRAIN,  # a finished run
        f"{TRAIN} out={SCRATCH_DIRECTORY}",
        "train --dry-run",
        "inspect RUN",
        "evaluate RUN",
        "plot runs",
        "report runs",
        "figure 2c",  # a results directory, which is redrawn
        "figure 9 --dry-run",
    ],
    "scaling": [
        f"{SWEEP} updates=1 seed=range(10)",
        f"{SWEEP} updates=1 seed=range(100)",
        "plot 10x10",
        "plot 10x100",
        "plot 100x10",
    ],
    "sweep": [f"{SWEEP} updates=400 seed=range(4)", f"{SWEEP} updates=400 seed=range(4) hydra/launcher=basic"],
}
UPDATE_COUNT = 2000  # of a synthetic run
GRIDS = {  # directories of synthetic runs, named CONDITIONSxSEEDS
    "10x10": (["credit.lam=range(10)"], 10),
    "10x100": (["credit.lam=range(10)"], 100),
    "100x10": (["credit.lam=range(10)", "env.wait=range(10,110,10)"], 10),
}


def write_runs(out, axes, seed_count):
    conditions = compose_runs(expand_sweep([f"out={out}", *axes]))
    rng = np.random.default_rng(0)
    columns = FIRST_COLUMNS + build_trainer(conditions[0]).metric_names
    update = np.arange(1, UPDATE_COUNT + 1)
    logs = []
    for _ in range(23):
        success = rng.binomial(16, 1 / (1 + np.exp((rng.uniform(300, 2200) - update) / 50))) / 16
        log = pd.DataFrame(rng.random((UPDATE_COUNT, len(columns))), columns=columns).assign(
            update=update, success=success
        )
        logs.append(log.assign(**{"return": 10 * success}).to_csv(index=False, float_format="%.8g"))
    for run in (condition.copy_with(seed=seed) for condition in conditions for seed in range(seed_count)):
        run.directory.write_config(run.model_dump(mode="json"))
        run.directory.update_metadata(status="finished", command="", results_versions=run.results_versions)
        run.directory.metrics_path.write_text(logs[rng.integers(len(logs))])


def create_inputs(executable, directory, suites):
    """Create the files that the commands of `suites` read."""
    shutil.copytree(REPOSITORY / "results/2c/laptop", directory / "2c")
    time_process([executable, *TRAIN.split()], directory)
    if "scaling" in suites:
        for name, (axes, seed_count) in GRIDS.items():
            write_runs(directory / name, axes, seed_count)


def read_child_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_process(arguments, directory):
    """Return the wall and the CPU seconds. The CPU seconds omit workers that the process does not wait for."""
    wall_start, cpu_start = time.perf_counter(), read_child_cpu_seconds()
    subprocess.run(arguments, cwd=directory, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - wall_start, read_child_cpu_seconds() - cpu_start


def time_command(executable, command, directory):
    shutil.rmtree(directory / SCRATCH_DIRECTORY, ignore_errors=True)
    run_path = next(directory.glob("runs/key*"))
    return time_process([executable, *(run_path if word == "RUN" else word for word in command.split())], directory)


def measure_command(command, sides, repeat_count):
    """Return the median (wall, CPU) seconds of `import torch`, and of each (executable, directory) of `sides`."""
    rounds = []
    for _ in range(1 + repeat_count):
        seconds = [time_process([sys.executable, "-c", "import torch"], None)]
        seconds += [time_command(executable, command, directory) for executable, directory in sides]
        rounds.append(seconds)
    return np.median(rounds[1:], axis=0)


def print_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def format_pair(values):
    return "{:.2f} ({:.2f})".format(*values)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--compare", type=Path, metavar="EXECUTABLE", help="the path of another `conspec`")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    executables = [Path(sys.executable).with_name("conspec")]
    columns = ["Command", "Wall (CPU) seconds", "Ratio to `import torch`"]
    if options.compare:
        executables.append(options.compare.absolute())
        columns += ["Other executable's seconds", "Ratio to the other"]
    with tempfile.TemporaryDirectory() as root:
        sides = [(executable, Path(root) / str(index)) for index, executable in enumerate(executables)]
        for executable, directory in sides:
            create_inputs(executable, directory, options.suites)
        print_row(columns)
        print_row(["---"] * len(columns))
        for command in (command for suite in options.suites for command in SUITES[suite]):
            torch_seconds, seconds, *others = measure_command(command, sides, options.repeats)
            pairs = [seconds, seconds / torch_seconds]
            for other_seconds in others:
                pairs += [other_seconds, seconds / other_seconds]
            print_row([f"`{command}`", *map(format_pair, pairs)])


if __name__ == "__main__":
    main()
