"""Recording the first episode of an evaluation as a GIF."""

from typing import Protocol, runtime_checkable

import numpy as np
import torch
from gymnasium.vector import VectorEnv

from conspec_repro.analysis.animation import Recording, render_episode_gif, select_frame_steps, shrink_frame
from conspec_repro.analysis.observations import convert_to_rgb, extract_first_image
from conspec_repro.episodes import Episodes
from conspec_repro.errors import UserError, convert_user_code_errors
from conspec_repro.interfaces import PrototypeScorer
from conspec_repro.training.evaluation import replay_first_episode
from conspec_repro.training.settings import RunSettings
from conspec_repro.training.trainer import Trainer


@runtime_checkable
class BonusSource(Protocol):
    def compute_bonus(self, episodes: Episodes) -> torch.Tensor:
        """Return the intrinsic rewards (T, B) of `episodes`, without changing any state."""


def record_first_episode(
    first_batch: Episodes, trainer: Trainer, settings: RunSettings, episode_count: int, seed: int
) -> tuple[bytes, str | None]:
    """Return the GIF of an evaluation's first episode, and the error message if the environment's `render` failed.

    `first_batch` is from `collect_evaluation_episodes` with the other arguments. Without rendered frames, the GIF
    shows the observations.
    """
    episode = first_batch.select(torch.tensor([0]))
    steps = select_frame_steps(len(episode.rewards))
    rendered_frames: dict[int, np.ndarray] = {}

    def render_frame(step: int, envs: VectorEnv) -> None:
        if step in steps:
            rendered_frames[step] = shrink_frame(_check_frame(envs.render()))

    replayed, render_error = None, None
    try:
        with convert_user_code_errors("render()"):
            replayed = replay_first_episode(trainer, settings, episode_count, seed, render_frame)
    except UserError as error:
        render_error = str(error)
    if replayed is None:
        observations = extract_first_image(episode.observations[steps, 0].numpy(), settings.env.embedded_image_shapes)
        frames = [shrink_frame(frame) for frame in convert_to_rgb(observations)]
    else:
        episode = replayed  # differs from the evaluated episode if `render` draws random numbers
        steps = [step for step in rendered_frames if step <= len(episode.rewards)]
        frames = [rendered_frames[step] for step in steps]
    return render_episode_gif(_create_recording(episode, steps, frames, trainer)), render_error


def _check_frame(frames: object) -> np.ndarray:
    frame = np.asarray(frames[0] if isinstance(frames, tuple) else frames)
    if frame.ndim != 3 or frame.shape[2] not in (3, 4) or frame.dtype.kind not in "iu" or not frame.size:
        actual = "None" if frame.shape == () and frame.item() is None else f"{frame.dtype} of shape {frame.shape}"
        raise UserError(f"render() returned {actual}, and not a uint8 array (height, width, 3).")
    return frame[..., :3].astype(np.uint8)


def _create_recording(episode: Episodes, steps: list[int], frames: list[np.ndarray], trainer: Trainer) -> Recording:
    recording = Recording(steps, frames, episode.unclipped_rewards[:, 0].numpy())
    shaper = next((shaper for shaper in trainer.shapers.values() if isinstance(shaper, PrototypeScorer)), None)
    if shaper is not None:
        recording.scores = shaper.score_observations(episode.observations[steps, 0]).numpy()
        recording.score_floor = shaper.score_floor
    if isinstance(shaper, BonusSource):
        recording.bonuses = shaper.compute_bonus(episode)[:, 0].numpy()
    return recording
