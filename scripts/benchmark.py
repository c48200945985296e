"""Time whole updates by phase, with peak memory, each case in a new process on one core. For Linux.

    python scripts/benchmark.py [SUITE ...] [key=value ...]

By default it runs every suite at both presets. Add `device=cuda` to time a GPU.
"""

import copy
import importlib
import multiprocessing
import os
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from timeit import timeit

CONFIGS = Path(__file__).parents[1] / "configs"
REAL_RUNS = {"laptop": "env.keys=4 updates=1200", "paper": "env.keys=2 updates=400"}
TURN_UPDATES = 50  # a shared CPU's speed drifts, so the framework's and the references' measurements are interleaved
ROUND_COUNT = 3
FROZEN = "(all frozen)"  # each prototype has separate buffers
UNTUNED_SIZE = "env.keys=3 env.wait=37 batch_size=12"
TENFOLD_SIZES = ["batch_size=160", "env.wait=596"]
LONG_RUN_UPDATES = 10_000


def list_cases(group, *overrides):
    return [" ".join([f"{group}={file.stem}", *overrides]) for file in sorted((CONFIGS / group).glob("*.yaml"))]


CASES = {
    "backbones": list_cases("backbone", "credit=none"),
    "credit": [*list_cases("credit"), FROZEN],
    "auxiliary": list_cases("auxiliary", "credit=none"),
    "environments": [
        "env=gymnasium",
        *(f"env={env} {state}".strip() for env in ("orange_tree", "atari") for state in ("", FROZEN)),
    ],
    "sizes": [
        "env.keys=4",
        "credit.prototypes=32",
        *(f"encoder.width={n} backbone.width={n} credit.projection_width={n}" for n in (96, 300)),
    ],
}
SUITES = ["run", "yardsticks", *CASES, "scaling", "emulators", "long"]


def read_memory_gb(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 2**20


def time_case(overrides):
    import torch

    from conspec_repro.config.compose import compose_run
    from conspec_repro.training.timing import time_update

    settings = compose_run(overrides.replace(FROZEN, "").split())
    is_fast = settings.preset == "laptop" and settings.env.name != "atari"
    on_gpu = settings.device == "cuda"
    has_impala = settings.encoder.name == "impala" and settings.env.name != "gymnasium"  # its default observes vectors
    is_slow = has_impala or settings.backbone.name == "decision_transformer"
    repeat_count, warmup_count = (9, 4) if on_gpu else (9, 1) if is_fast else (1, 0) if is_slow else (3, 1)
    seconds = time_update(settings, repeat_count, warmup_count, frozen=FROZEN in overrides)
    peak = f"{read_memory_gb('VmHWM'):.2f} GB"
    if on_gpu:
        peak += f", and {torch.cuda.max_memory_allocated() / 2**30:.2f} on the GPU"
    return seconds, peak, settings


def time_reference(name, settings):
    size = settings.env.step_limit, settings.encoder.channels, settings.backbone.width
    return importlib.import_module(name).time_update(*size, 3 if settings.preset == "laptop" else 1)


def time_real_run(overrides):
    """Time every update of a run, taking turns with JAX. Print the speed-up in each of the run's phases."""
    import pandas as pd

    from conspec_repro.config.compose import compose_run
    from conspec_repro.training.builder import build_trainer

    settings = compose_run(overrides.split())
    trainer = build_trainer(settings)
    time_case(overrides)  # compiles the kernels
    rows = []
    with create_process() as jax_process:
        for update in range(settings.updates):
            if update % TURN_UPDATES == 0:
                jax_seconds = jax_process.submit(time_reference, "jax_ppo", settings).result()
            start = time.perf_counter()
            metrics = trainer.update()
            rows.append(metrics | {"seconds": time.perf_counter() - start, "jax_seconds": jax_seconds})
    table = pd.DataFrame(rows).reindex(columns=["seconds", "jax_seconds", "policy_held", "frozen_prototypes"])
    trained = table[table["policy_held"] == 0]
    phases = {
        "whole run": table,
        "updates that train the policy": trained,
        "of those, with no prototype frozen": trained[trained["frozen_prototypes"] == 0],
        f"the last {TURN_UPDATES}": table.tail(TURN_UPDATES),
    }
    for name, phase in phases.items():
        seconds, jax_seconds, _, frozen_count = phase.mean()
        comparison = f"{seconds:7.3f} s, JAX {jax_seconds:.3f} s, {jax_seconds / seconds:.2f}x"
        print(f"  {name:45} {comparison} ({len(phase)} updates, {frozen_count:.1f} prototypes frozen)", flush=True)


def compare_with_references(overrides):
    """Time updates on random episodes, taking turns with the references."""
    from conspec_repro.config.compose import compose_run
    from conspec_repro.training.builder import build_trainer
    from conspec_repro.training.timing import ForcedSuccessWrapper, fill_buffers

    settings = compose_run(overrides.split())
    time_case(overrides)  # compiles the kernels
    names = ["jax_ppo", "recurrent_ppo"] if settings.preset == "laptop" else ["jax_ppo"]
    cases = [("no prototype frozen", False, 1), (f"{FROZEN}, untrained", True, 1)]
    cases += [(f"{FROZEN}, trained for freeze_after steps", True, settings.credit.freeze_after)]
    with create_process() as process:
        for label, is_frozen, warmup_count in cases:
            trainer = build_trainer(settings)
            trainer.envs = ForcedSuccessWrapper(trainer.envs)
            fill_buffers(trainer, is_frozen)
            timeit(trainer.update, number=warmup_count)
            seconds, ratios = [], {name: [] for name in names}
            for _ in range(ROUND_COUNT):
                seconds.append(timeit(trainer.update, number=2) / 2)
                for name in names:
                    ratios[name].append(process.submit(time_reference, name, settings).result() / seconds[-1])
            comparisons = [f"{median(x):.2f}x {name} ({min(x):.2f} to {max(x):.2f})" for name, x in ratios.items()]
            print(f"  {label:45} {median(seconds):7.3f} s, {', '.join(comparisons)}", flush=True)
            names = names[:1]


def time_scaling(overrides):
    """Return the microseconds per environment step at the default size, an untuned one, and two tenfold ones."""
    from conspec_repro.config.compose import compose_run
    from conspec_repro.training.timing import time_update

    costs = []
    for size in ("", UNTUNED_SIZE, *TENFOLD_SIZES):
        settings = compose_run(f"{overrides} {size}".split())
        seconds = time_update(settings, 1 if size in TENFOLD_SIZES else 3).total
        costs.append(f"{1e6 * seconds / (settings.env.step_limit * settings.batch_size):6.1f}")
    return " ".join(costs)


def time_emulators(overrides):
    """Return the steps per second of the environments alone, with random actions, and of training on them."""
    import numpy as np

    from conspec_repro.config.compose import compose_run
    from conspec_repro.training.builder import build_trainer
    from conspec_repro.training.timing import fill_buffers

    trainer = build_trainer(compose_run(overrides.split()))
    envs = trainer.envs
    rng = np.random.default_rng(0)
    fill_buffers(trainer)
    trainer.update()
    envs.reset(seed=0)
    start = time.perf_counter()
    for _ in range(1000):
        envs.step(rng.integers(envs.single_action_space.n, size=envs.num_envs))
    env_rate = 1000 * envs.num_envs / (time.perf_counter() - start)
    initial_step_count = trainer.counters.env_steps
    start = time.perf_counter()
    for _ in range(3):
        trainer.update()
    training_rate = (trainer.counters.env_steps - initial_step_count) / (time.perf_counter() - start)
    return f"{env_rate:.0f} steps/s alone, {training_rate:.0f} in training ({training_rate / env_rate:.2f})"


def time_long_run(overrides):
    """Record one run's memory, then time its final and its 10% state alternately, which cancels CPU drift."""
    from conspec_repro.config.compose import compose_run
    from conspec_repro.training.builder import build_trainer

    settings = compose_run(["env.keys=1", "env.wait=5", "backbone.epochs=1", *overrides.split()])
    late_trainer = build_trainer(settings)
    early_trainer = build_trainer(settings)
    memory = []
    for tenth in range(10):
        for _ in range(LONG_RUN_UPDATES // 10):
            late_trainer.update()
        if tenth == 0:
            early_trainer.load_state_dict(copy.deepcopy(late_trainer.state_dict()))
        memory.append(f"{read_memory_gb('VmRSS'):.3f}")
    rounds = [[timeit(trainer.update, number=1) for trainer in (early_trainer, late_trainer)] for _ in range(200)]
    early, late = (f"{1000 * median(seconds):.1f} ms" for seconds in zip(*rounds, strict=True))
    return f"{early} after the first tenth, and {late} at the end; GB at each tenth: {', '.join(memory)}"


def create_process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def run_in_subprocess(function, *arguments):
    with create_process() as process:
        return process.submit(function, *arguments).result()


def run_suite(suite, preset, overrides):
    print(f"\n{suite}, {preset} preset", flush=True)
    shared_overrides = " ".join([f"preset={preset}", "device=cpu", *overrides])
    for case in CASES.get(suite, []):
        timing, peak, _ = run_in_subprocess(time_case, f"{case} {shared_overrides}")
        phases = f"collection {timing.collection:.3f}, shaping {timing.shaping:.3f}, learning {timing.learning:.3f}"
        print(f"  {case:45} {timing.total:7.3f} s ({phases}), {peak}", flush=True)
    if suite == "run":
        run_in_subprocess(time_real_run, f"{REAL_RUNS[preset]} {shared_overrides}")
    if suite == "yardsticks":
        run_in_subprocess(compare_with_references, shared_overrides)
    if suite == "scaling" and preset == "laptop":
        print(f"  µs per step: default; {'; '.join([UNTUNED_SIZE, *TENFOLD_SIZES])}")
        cases = [*CASES["backbones"], *list_cases("credit"), *CASES["auxiliary"]]
        with create_process() as process:
            for case in cases:
                print(f"  {case:45} {process.submit(time_scaling, f'{case} {shared_overrides}').result()}", flush=True)
    if suite == "emulators" and preset == "laptop":
        for case in ("env=atari env.game=ms_pacman", "env=atari env.game=seaquest", "env=orange_tree env.size=84"):
            print(f"  {case:45} {run_in_subprocess(time_emulators, f'{case} {shared_overrides}')}", flush=True)
    if suite == "long" and preset == "laptop":
        print(f"  {LONG_RUN_UPDATES:,} updates: {run_in_subprocess(time_long_run, shared_overrides)}")


def main():
    suites = [argument for argument in sys.argv[1:] if "=" not in argument]
    overrides = [argument for argument in sys.argv[1:] if "=" in argument]
    if not set(suites) <= set(SUITES):
        sys.exit(f"{__doc__}Suites: {', '.join(SUITES)}")
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.environ["JAX_PLATFORMS"] = "cpu"
    presets = [override.removeprefix("preset=") for override in overrides if override.startswith("preset=")]
    for preset in presets or REAL_RUNS:
        for suite in suites or SUITES:
            run_suite(suite, preset, overrides)


if __name__ == "__main__":
    main()
