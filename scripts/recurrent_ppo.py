"""A reference for `benchmark.py`: sb3-contrib's RecurrentPPO. Its environment has no cost, which favours it."""

import time
from statistics import median

import gymnasium as gym
import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn


class FixedLengthEnv(gym.Env):
    observation_space = gym.spaces.Box(0, 255, (3, 5, 5), np.uint8)
    action_space = gym.spaces.Discrete(4)

    def __init__(self, length):
        self.length = length
        self.observations = np.random.default_rng(0).integers(0, 256, (length + 1, 3, 5, 5), np.uint8)

    def reset(self, *, seed=None, options=None):
        self.step_count = 0
        return self.observations[0], {}

    def step(self, action):
        self.step_count += 1
        terminated = self.step_count == self.length
        return self.observations[self.step_count], float(terminated and action == 0), terminated, False, {}


class Encoder(BaseFeaturesExtractor):
    def __init__(self, space, channels, width):
        super().__init__(space, width)
        self.layers = nn.Sequential(
            nn.Conv2d(3, channels, 3, padding=1), nn.ReLU(), nn.Flatten(), nn.Linear(25 * channels, width), nn.ReLU()
        )

    def forward(self, observations):
        return self.layers(observations)


def time_update(length, channels, width, repeat_count):
    """Return the median seconds to collect 16 episodes and train for 4 epochs of 4 minibatches."""
    torch.set_num_threads(1)
    policy_kwargs = {
        "features_extractor_class": Encoder,
        "features_extractor_kwargs": {"channels": channels, "width": width},
        "lstm_hidden_size": width,
        "net_arch": [],
        "shared_lstm": True,
        "enable_critic_lstm": False,
    }
    envs = make_vec_env(lambda: FixedLengthEnv(length), 16)
    agent = RecurrentPPO(
        "CnnLstmPolicy",
        envs,
        n_steps=length,
        batch_size=4 * length,
        n_epochs=4,
        policy_kwargs=policy_kwargs,
        device="cpu",
    )
    seconds = []
    for _ in range(repeat_count + 1):
        start = time.perf_counter()
        agent.learn(16 * length, reset_num_timesteps=False)
        seconds.append(time.perf_counter() - start)
    return median(seconds[1:])
