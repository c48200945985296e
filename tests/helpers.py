import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import torch
import yaml

from conspec_envs.orange_tree import shapes
from conspec_repro.cli.main import main
from conspec_repro.config.compose import compose_run
from conspec_repro.episodes import Episodes, compute_step_mask
from conspec_repro.interfaces import BuildContext

# One key and a short wait: successes are common, so within a few updates everything is learning.
TINY = [
    "env.keys=1",
    "env.wait=2",
    "encoder.channels=2",
    "encoder.width=8",
    "backbone.width=8",
    "backbone.epochs=1",
    "device=cpu",
]
QUICK_CONSPEC = ["credit.buffer_size=2", "credit.prototypes=3", "credit.score_floor=0", "credit.freeze_after=2"]
SMALL_RMA = ["backbone.latent_width=6", "backbone.hidden_width=10", "backbone.top_k=4", "backbone.image_width=8"]
SMALL_BACKBONES = {
    "ppo": ["backbone.epochs=1"],
    "ppo_mlp": ["backbone.epochs=1", "encoder.width=4"],
    "synthrs": ["backbone.epochs=1"],
    "rma": SMALL_RMA,
    "tvt": [*SMALL_RMA, "backbone.shaper.strength_threshold=0", "backbone.discount=0.5"],
    "decision_transformer": [
        "backbone.episodes=40",
        "backbone.episodes_per_update=20",
        "backbone.gradient_steps=2",
        "backbone.windows=8",
        "backbone.dropout=0.1",
    ],
}


def compose_tiny_run(*overrides):
    quick = [] if "credit=none" in overrides else QUICK_CONSPEC
    backbone = next((o.partition("=")[2] for o in map(str, overrides) if o.startswith("backbone=")), "ppo")
    small = [*(o for o in TINY if o != "backbone.epochs=1"), *SMALL_BACKBONES[backbone]]
    if any(str(o).startswith("env=") for o in overrides):
        small = [o for o in small if not o.startswith("env.")]
    return compose_run([*small, *quick, *map(str, overrides)])


def create_context(settings):
    encoder = settings.encoder
    return BuildContext(
        lambda: encoder.build_encoder((5, 5, 3)),
        encoder.width,
        (5, 5, 3),
        gym.spaces.Discrete(4),
        torch.device("cpu"),
        np.random.default_rng(0),
    )


def create_random_episodes(rng, lengths, rewarded=(), terminated=None, palette=12):
    """Frames come from a small palette, so they recur. The episodes in `rewarded` are rewarded on their last step."""
    lengths = torch.tensor(lengths)
    steps, batch = int(lengths.max()), len(lengths)
    frames = np.random.default_rng(1).integers(0, 256, (palette, 5, 5, 3), np.uint8)
    observations = torch.from_numpy(frames[rng.integers(palette, size=(steps + 1, batch))])
    observations[~compute_step_mask(lengths + 1, steps + 1)] = 0
    rewards = torch.zeros(steps, batch)
    for k in rewarded:
        rewards[lengths[k] - 1, k] = 10
    return Episodes(
        observations=observations,
        actions=torch.from_numpy(rng.integers(4, size=(steps, batch))) * compute_step_mask(lengths, steps),
        rewards=rewards,
        lengths=lengths,
        terminated=torch.ones(batch, dtype=torch.bool) if terminated is None else torch.tensor(terminated),
    )


def assert_same(actual, expected):
    """Assert bitwise equality of nested values."""
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        for key in expected:
            assert_same(actual[key], expected[key])
    elif isinstance(expected, tuple):
        assert_same(dict(enumerate(actual)), dict(enumerate(expected)))
    elif isinstance(expected, torch.Tensor):
        assert torch.equal(actual, expected)
    else:
        assert actual == expected


def run_conspec(*arguments):
    """Run the command in this process, and return its exit status."""
    return main([str(argument) for argument in arguments])


def start_conspec(*arguments, **options):
    command = [sys.executable, "-m", "conspec_repro", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def read_run_state(directory):
    """Return a run's metrics and checkpoint, without their timings."""
    checkpoint = torch.load(directory.checkpoint_path, weights_only=True)
    del checkpoint["wall_s"]
    return {"rows": directory.read_metrics().drop(columns="wall_s").to_csv(), "checkpoint": checkpoint}


def curve(solves_at=None, length=100, fills_at=None, final_return=None):
    """Return synthetic metrics whose success jumps from 0 to 1, so that they count as solved at `solves_at`."""
    update = np.arange(1.0, length + 1)
    success = (update > (solves_at or np.inf) - 18).astype(float)
    returns = 10 * success if final_return is None else final_return
    columns = {"update": update, "env_steps": 16 * update, "return": returns, "success": success, "wall_s": update / 8}
    return pd.DataFrame(columns | ({"success_buffer_full": 1.0 * (update >= fills_at)} if fills_at else {}))


def write_run(settings, metrics, status="finished"):
    """Write a run directory with synthetic metrics, and no checkpoint."""
    directory = settings.directory
    directory.write_config(settings.model_dump(mode="json"))
    directory.update_metadata(
        status=status, command="conspec train", results_versions=settings.results_versions, saved_updates=len(metrics)
    )
    metrics.to_csv(directory.metrics_path, index=False)
    return directory


def seek_flat_object(game, target_shapes=shapes.FLAT):
    """OrangeTree's actions, from its hidden state: face the object, then walk. Without one in sight, turn."""
    is_target = np.isin(game.objects["shape"], target_shapes)
    x, y, _ = (game.objects["position"][np.arange(len(is_target)), is_target.argmax(1)] - game.cameras["position"]).T
    error = np.angle(np.exp(1j * (np.arctan2(-x, y) - game.cameras["heading"])))
    return np.where(is_target.any(1) & (abs(error) < 0.27), 0, np.where(~is_target.any(1) | (error > 0), 2, 3))


class Countdown(gym.Env):
    """Observes its step count and gives a reward of 1 per step, for `length` steps."""

    observation_space = gym.spaces.Box(0, 255, (5, 5, 3), np.uint8)
    action_space = gym.spaces.Discrete(4)

    def __init__(self, length, terminates):
        self.length, self.terminates = length, terminates

    def reset(self, *, seed=None, options=None):
        self.clock = 1
        return np.full((5, 5, 3), 1, np.uint8), {}

    def step(self, action):
        self.clock += 1
        over = self.clock > self.length
        info = {"is_success": self.terminates} if over else {}
        return (
            np.full((5, 5, 3), self.clock, np.uint8),
            1.0,
            over and self.terminates,
            over and not self.terminates,
            info,
        )


def create_countdown_envs():
    return gym.vector.SyncVectorEnv(
        [lambda: Countdown(1, True), lambda: Countdown(4, True), lambda: Countdown(2, False)]
    )


def run_figure_command(figure, *arguments):
    text = yaml.safe_dump(figure, sort_keys=False)
    Path("mine.yaml").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n\r\n").encode())
    return run_conspec("figure", "mine.yaml", "hydra/launcher=basic", *arguments)
