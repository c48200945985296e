"""Building a trainer from a run's settings."""

import zlib
from functools import partial

import gymnasium as gym
import numpy as np
import torch

from conspec_repro.credit.normalisation.shaper import RewardNormaliser
from conspec_repro.errors import UserError, name_action_space_errors
from conspec_repro.interfaces import BuildContext, RewardShaper, get_action_count
from conspec_repro.schema import Reference
from conspec_repro.training.datasets import RunEpisodeSource
from conspec_repro.training.references import locate_checkpoint, open_run
from conspec_repro.training.settings import RunSettings
from conspec_repro.training.trainer import Trainer
from conspec_repro.training.user_code import ensure_code_loaded, load_stored_code

# Append new streams at the end: a stream's index determines its random numbers.
STREAMS = ("loop", "backbone", "credit", "shaper", "data", "auxiliary", "imitation", "shapers")
HEAP_BLOCK_BYTES = 30 * 2**20  # below the limit of the dynamic M_MMAP_THRESHOLD in mallopt(3)


def choose_device(settings: RunSettings) -> torch.device:
    """Resolve `settings.device`."""
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise UserError("device=cuda: torch finds no CUDA device. Use device=cpu or device=auto.")
    return torch.device("cuda" if settings.may_use_gpu and torch.cuda.is_available() else "cpu")


def build_trainer(settings: RunSettings) -> Trainer:
    """Build all components. Each has its own random stream, so the initial agent does not depend on `credit`."""
    ensure_code_loaded(settings)
    torch.set_num_threads(settings.threads)
    # Freeing this makes glibc keep smaller blocks on the heap, instead of faulting their pages in on every update.
    np.empty(HEAP_BLOCK_BYTES, np.uint8)
    device = choose_device(settings)
    if device.type == "cuda":
        torch.backends.cudnn.allow_tf32 = False  # its default rounds float32 convolutions and GRUs to 10 bits
    streams = dict(zip(STREAMS, np.random.default_rng(settings.seed).spawn(len(STREAMS)), strict=True))
    for key in settings.stacked_shapers:  # the stream depends on the shaper's name, and not on its index
        spawn_key = STREAMS.index("shapers"), zlib.crc32(key.encode())
        streams[key] = np.random.default_rng(np.random.SeedSequence(settings.seed, spawn_key=spawn_key))
    rngs = {"loop": streams["loop"], "credit": streams["credit"]}  # the streams in use, which checkpoints store
    envs = settings.env.build_vector_env(settings.batch_size, settings.threads)
    observation_shape = envs.single_observation_space.shape
    assert observation_shape is not None

    def create_context(stream: str) -> BuildContext:
        rngs[stream] = streams[stream]
        torch.manual_seed(int(rngs[stream].integers(2**63)))  # seeds the weight initialisation
        return settings.create_context(observation_shape, envs.single_action_space, device, rngs[stream])

    with name_action_space_errors(f"backbone={settings.backbone.label}"):
        backbone = settings.backbone.build_backbone(create_context("backbone"))
    is_offline = "offline" in settings.backbone.capabilities
    shapers: dict[str, RewardShaper] = {}
    if settings.normalise_rewards and not is_offline:  # an offline backbone has no critic
        shapers["normaliser"] = RewardNormaliser(backbone.discount)
    if shaper_settings := settings.backbone_shaper:  # applied first, so its input excludes the credit bonus
        shapers["shaper"] = shaper_settings.build_shaper(create_context("shaper"), backbone.discount)
    with name_action_space_errors(f"credit={settings.credit.label}"):
        credit_shapers = settings.credit.build_shapers(create_context, backbone)
    stack = settings.shapers
    with name_action_space_errors("shapers"):
        shapers |= stack.build_shapers(credit_shapers, create_context, backbone) if stack else credit_shapers
    trainer = Trainer(envs, backbone, shapers, rngs, settings.skip_silent_batches, settings.hold_backbone)
    if settings.auxiliary:
        trainer.auxiliary = settings.auxiliary.attach_objectives(create_context("auxiliary"), backbone)
    if settings.freeze_representation:
        for name, child in trainer.network.named_children():
            child.requires_grad_(name in trainer.network.head_names)
    if is_offline:
        rngs["data"] = streams["data"]
        action_count = get_action_count(envs.single_action_space)
        source = RunEpisodeSource(settings.env, envs, action_count, partial(load_teacher, settings=settings, envs=envs))
        trainer.dataset = settings.backbone.build_dataset(source, rngs["data"])
    return trainer


def load_teacher(reference: Reference, settings: RunSettings, envs: gym.vector.VectorEnv) -> Trainer:
    """Load the trained run `reference`, which will collect the offline data of the run `settings` in `envs`."""
    teacher_settings, checkpoint = open_run(reference, settings)
    load_stored_code(locate_checkpoint(reference.location)[0], teacher_settings, settings.trust_code)
    with torch.random.fork_rng(devices=[]):  # leaves the caller's dropout masks unchanged
        teacher = build_trainer(teacher_settings.copy_with(device=settings.device, threads=settings.threads))
    teacher.load_wrapper_state(checkpoint)
    teacher.envs.close()
    ensure_code_loaded(settings)
    for space in ("single_observation_space", "single_action_space"):
        if getattr(teacher.envs, space) != getattr(envs, space):
            label = teacher_settings.env.label
            raise UserError(f"{reference.location} was trained on {label}, whose observations or actions differ.")
    teacher.load_state_dict(checkpoint)
    return teacher
