"""`backbone=ppo_mlp` against Stable-Baselines3's default PPO, on one thread each. It needs the sb3 extra and MuJoCo.

    python scripts/ppo_baseline.py [--tasks CartPole-v1] [--seeds 0 1 2 3 4] [--to results/ppo_baseline]

A run's score is the mean return of its training episodes that end in the last fifth of the budget. Its time covers the
construction of the agent and training, after a short warm-up run. Finished runs are kept in `--out`, and not repeated.
"""

import argparse
import functools
import itertools
import time
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from stable_baselines3 import PPO
from stable_baselines3.common.monitor import Monitor

from conspec_repro import compose_settings
from conspec_repro.runs.files import write_atomically
from conspec_repro.training.builder import build_trainer

TASKS = ["CartPole-v1", "Acrobot-v1", "Pendulum-v1", "Hopper-v5"]
STEP_BUDGET = 50_000
RANDOM_EPISODE_COUNT = 30
SCORED_FRACTION = 0.2
MIN_GAIN_RATIO = 0.9
MAX_TIME_RATIO = 0.5


def train_sb3(task, seed, step_budget):
    """Return one row (env_steps, return, episodes) per episode."""
    env = Monitor(gym.make(task))
    PPO("MlpPolicy", env, seed=seed, device="cpu").learn(step_budget)
    step_counts = itertools.accumulate(env.get_episode_lengths())
    return list(zip(step_counts, env.get_episode_rewards(), itertools.repeat(1)))


def train_ppo_mlp(task, seed, step_budget):
    """Return one row (env_steps, return, episodes) per update. Its episodes all count as ending with its last step."""
    settings = compose_settings(["env=gymnasium", f"env.id={task}", "backbone=ppo_mlp", "credit=none", f"seed={seed}"])
    trainer, rows = build_trainer(settings), []
    with closing(trainer.envs):
        while trainer.counters.env_steps < step_budget:
            metrics = trainer.update()
            rows.append((metrics["env_steps"], metrics["return"], settings.batch_size))
    return rows


AGENTS = {"sb3": train_sb3, "ppo_mlp": train_ppo_mlp}


@functools.cache
def warm_up(agent, task):
    """Train for one update, which imports modules and loads kernels."""
    AGENTS[agent](task, 1000, 1)


def load_or_train(agent, task, seed, out):
    if not (path := out / f"{task}-{agent}-seed{seed}.csv").exists():
        warm_up(agent, task)
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        rows = AGENTS[agent](task, seed, STEP_BUDGET)
        times = {"wall_s": time.perf_counter() - wall_start, "cpu_s": time.process_time() - cpu_start}
        curve = pd.DataFrame(rows, columns=["env_steps", "return", "episodes"]).assign(**times)
        write_atomically(path, curve.round(2).to_csv(index=False).encode())
        print(path.stem, times, flush=True)
    return pd.read_csv(path).assign(task=task, agent=agent, seed=seed)


def measure_random_return(task):
    env = Monitor(gym.make(task))
    env.action_space.seed(0)
    for seed in range(RANDOM_EPISODE_COUNT):
        env.reset(seed=seed)
        while not env.needs_reset:
            env.step(env.action_space.sample())
    return np.mean(env.get_episode_rewards())


def summarise_run(curve):
    scored = curve[curve["env_steps"].between((1 - SCORED_FRACTION) * STEP_BUDGET, STEP_BUDGET, inclusive="right")]
    score = np.average(scored["return"], weights=scored["episodes"])
    return pd.Series({"score": score, "wall_s": curve["wall_s"].iloc[0], "cpu_s": curve["cpu_s"].iloc[0]})


def compare_agents(runs):
    """Return one row per task: each agent's means over the seeds, their ratios, and whether those meet the targets."""
    means = runs.groupby(["agent", "task"], sort=False).mean()
    sb3, ppo_mlp = means.loc["sb3"], means.loc["ppo_mlp"]
    table = sb3.add_prefix("sb3_").join(ppo_mlp.add_prefix("ppo_mlp_"))
    table["random_score"] = table.index.map(measure_random_return)
    table["gain_ratio"] = (ppo_mlp["score"] - table["random_score"]) / (sb3["score"] - table["random_score"])
    table["wall_ratio"] = ppo_mlp["wall_s"] / sb3["wall_s"]
    table["cpu_ratio"] = ppo_mlp["cpu_s"] / sb3["cpu_s"]
    table["meets_gain"] = table["gain_ratio"] >= MIN_GAIN_RATIO
    table["meets_time"] = table[["wall_ratio", "cpu_ratio"]].max(axis=1) <= MAX_TIME_RATIO
    return table


def plot_curves(curves, table):
    figure = Figure(figsize=(3.2 * len(table), 3.4), layout="constrained")
    for axes, task in zip(figure.subplots(1, len(table), squeeze=False)[0], table.index, strict=True):
        for colour_index, agent in enumerate(AGENTS):
            rows = curves[(curves["task"] == task) & (curves["agent"] == agent) & (curves["env_steps"] <= STEP_BUDGET)]
            for index, (_, curve) in enumerate(rows.groupby("seed")):
                means = curve.groupby(np.ceil(curve["env_steps"] / 2500) * 2.5)["return"].mean()
                axes.plot(means, f"C{colour_index}", lw=1, label=None if index else agent)
        axes.axhline(table.loc[task, "random_score"], color="grey", ls=":", label="random policy")
        axes.set(title=task, xlabel="thousands of environment steps")
    figure.axes[0].set_ylabel("mean return per 2,500 steps")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, title="one line per seed")
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tasks", nargs="+", default=TASKS)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--out", type=Path, default=Path("runs/ppo_baseline"))
    parser.add_argument("--to", type=Path, default=Path("runs/figures/ppo_baseline"))
    options = parser.parse_args()
    torch.set_num_threads(1)
    combinations = itertools.product(options.seeds, options.tasks, AGENTS)
    curves = pd.concat(load_or_train(agent, task, seed, options.out) for seed, task, agent in combinations)
    runs = curves.groupby(["task", "agent", "seed"], sort=False).apply(summarise_run)
    table = compare_agents(runs)
    options.to.mkdir(parents=True, exist_ok=True)
    columns = ["task", "agent", "seed", "env_steps", "return", "episodes"]
    curves[columns].to_csv(options.to / "curves.csv.gz", index=False, compression={"method": "gzip", "mtime": 0})
    runs.sort_index().round(1).to_csv(options.to / "runs.csv")
    table.round(2).to_csv(options.to / "table.csv")
    plot_curves(curves, table).savefig(options.to / "figure.png", dpi=130)
    print(table.round(2).T)


if __name__ == "__main__":
    main()
