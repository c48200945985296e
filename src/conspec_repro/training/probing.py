"""The representations that a run's checkpoints compute for one shared set of episodes."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import torch

from conspec_repro.training.builder import build_trainer
from conspec_repro.training.checkpoints import load_checkpoint
from conspec_repro.training.collectors import collect_episodes
from conspec_repro.training.settings import RunSettings

MIN_EPISODE_COUNT = 96  # divided equally among the checkpoints


@torch.no_grad()
def compute_features_and_values(
    settings: RunSettings, checkpoints: Sequence[Path]
) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """Return each of M checkpoints' recurrent states (N, D), the values (M, N), and a mask (N,) of odd episodes."""
    trainer, rng = build_trainer(settings), np.random.default_rng(0)
    backbone_states, wrapper_states = [], []
    for checkpoint in map(load_checkpoint, checkpoints):
        backbone_states.append(checkpoint["learners"]["backbone"])
        wrapper_states.append({key: value for key, value in checkpoint.items() if key == "environment"})
    backbone, batches = trainer.backbone, []
    with closing(trainer.envs) as envs:
        round_count = -(-MIN_EPISODE_COUNT // (len(backbone_states) * envs.num_envs))
        for backbone_state, wrapper_state in list(zip(backbone_states, wrapper_states, strict=True)) * round_count:
            backbone.load_state_dict(backbone_state)
            trainer.load_wrapper_state(wrapper_state, frozen=True)
            batches.append(collect_episodes(envs, backbone.actor(envs.num_envs), int(rng.integers(2**31))))
    features, values = [], []
    for backbone_state in backbone_states:
        backbone.load_state_dict(backbone_state)
        outputs = [(trainer.network.compute_representation(episodes), episodes.mask) for episodes in batches]
        features.append(np.concatenate([output.recurrent[:-1].cpu()[mask] for output, mask in outputs]))
        values.append(np.concatenate([output.values[:-1].cpu()[mask] for output, mask in outputs]))
    episode_indices = [index * len(batch) + batch.mask.nonzero()[:, 1] for index, batch in enumerate(batches)]
    return features, np.array(values), np.concatenate(episode_indices) % 2 == 1
