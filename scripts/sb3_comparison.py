"""Stable-Baselines3's PPO with and without ConSpec's adapter. It needs the sb3 extra and minigrid.

    python scripts/sb3_comparison.py [--tasks two_keys door_key] [--seeds 0 1 2 3 4] [--to results/sb3]

Finished runs are kept in `--out`, and not repeated.
"""

import argparse
from functools import partial
from pathlib import Path

import gymnasium as gym
import joblib
import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

from conspec_repro import ConSpec
from conspec_repro.drop_in.sb3 import ConSpecCallback
from conspec_repro.runs.files import write_atomically
from conspec_repro.runs.solved import SOLVED_WINDOW, find_solved_update

ENV_COUNT = 16  # an update, as everywhere in this project, is 16 episodes
PPO_KWARGS = {
    "n_steps": 100,
    "batch_size": 200,
    "n_epochs": 4,
    "learning_rate": 1e-3,
    "ent_coef": 0.005,
    "device": "cpu",
}
# Normalising a zero-reward rollout's advantages amplifies the critic's noise, and both agents stop exploring.
PPO_KWARGS |= {"normalize_advantage": False, "policy_kwargs": {"activation_fn": torch.nn.ReLU}}
METHODS = {
    "ppo": ("SB3's PPO", None),
    "paid_once": ("with the adapter", {}),
    "every_peak": ("with pay_once=False", {"pay_once": False}),
    "equation_3": ("with equation=3", {"equation": 3}),
}


def make_two_keys():
    return gym.wrappers.TransformReward(gym.make("conspec_envs:KeyToDoor-v0", keys=2), lambda reward: reward / 10)


def make_door_key():
    env = gym.make("minigrid:MiniGrid-DoorKey-6x6-v0")
    return gym.wrappers.TransformObservation(
        env, lambda observation: 25 * observation["image"], gym.spaces.Box(0, 255, (7, 7, 3), np.uint8)
    )


TASKS = {
    "two_keys": ("Key-to-door, 2 keys", make_two_keys, 700_000),
    "door_key": ("MiniGrid DoorKey 6x6", make_door_key, 250_000),
}


class EpisodeRecorder(BaseCallback):
    def __init__(self):
        super().__init__()
        self.rows = []

    def _on_step(self):
        self.rows += [(self.num_timesteps, info["episode"]["r"]) for info in self.locals["infos"] if "episode" in info]
        return True


def train_agent(task, method, seed, out):
    if not (path := out / f"{task}-{method}-seed{seed}.csv").exists():
        torch.set_num_threads(1)
        _, make_env, step_count = TASKS[task]
        envs = make_vec_env(make_env, ENV_COUNT, seed)
        recorder = EpisodeRecorder()
        callbacks = [recorder]
        if (settings := METHODS[method][1]) is not None:
            callbacks.append(ConSpecCallback(ConSpec(envs.observation_space, seed=seed, **settings)))
        PPO("MlpPolicy", envs, seed=seed, **PPO_KWARGS).learn(step_count, callbacks)
        episodes = pd.DataFrame(recorder.rows, columns=["env_steps", "return"])
        episodes = episodes.assign(success=episodes["return"] > 0)[: len(episodes) // ENV_COUNT * ENV_COUNT]
        updates = episodes.groupby(episodes.index // ENV_COUNT).agg(
            {"env_steps": "max", "return": "mean", "success": "mean"}
        )
        write_atomically(path, updates.round(5).to_csv(index=False).encode())
    return pd.read_csv(path).assign(task=task, method=method, seed=seed)


def summarise_curve(curve):
    solved_update = find_solved_update(curve["success"])
    steps = curve["env_steps"].iloc[int(solved_update) - 1] if np.isfinite(solved_update) else np.inf
    return pd.Series({"steps_to_solve": steps, "final_return": round(curve["return"].iloc[-SOLVED_WINDOW:].mean(), 3)})


def plot_curves(curves):
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    tasks = curves.groupby("task", sort=False)
    for axes, (task, rows) in zip(figure.subplots(1, len(tasks), squeeze=False)[0], tasks, strict=True):
        for colour_index, (method, (label, _)) in enumerate(METHODS.items()):
            for index, (_, curve) in enumerate(rows[rows["method"] == method].groupby("seed")):
                smoothed = curve["return"].rolling(5, min_periods=1).mean()
                axes.plot(curve["env_steps"] / 1000, smoothed, f"C{colour_index}", lw=1, label=None if index else label)
        axes.set(title=TASKS[task][0], xlabel="thousands of environment steps", ylabel="return, over 80 episodes")
        axes.set_ylim(-0.03, 1.03)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, title="one line per seed")
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--out", type=Path, default=Path("runs/sb3"))
    parser.add_argument("--to", type=Path, default=Path("runs/figures/sb3"))
    options = parser.parse_args()
    job = joblib.delayed(partial(train_agent, out=options.out))
    jobs = [job(task, method, seed) for task in options.tasks for method in METHODS for seed in options.seeds]
    curves = pd.concat(joblib.Parallel(-1)(jobs))
    table = curves.groupby(["task", "method", "seed"], sort=False).apply(summarise_curve)
    options.to.mkdir(parents=True, exist_ok=True)
    curves.to_csv(options.to / "curves.csv.gz", index=False, compression={"method": "gzip", "mtime": 0})
    table.to_csv(options.to / "table.csv")
    plot_curves(curves).savefig(options.to / "figure.png", dpi=130)
    print(table)


if __name__ == "__main__":
    main()
