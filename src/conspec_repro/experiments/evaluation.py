"""Evaluating a checkpoint on new episodes."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
from pydantic import Field

from conspec_repro.errors import UserError
from conspec_repro.experiments.recording import record_first_episode
from conspec_repro.runs.files import write_atomically, write_json
from conspec_repro.runs.keys import flatten_settings
from conspec_repro.schema import Schema
from conspec_repro.training.evaluation import collect_evaluation_episodes, load_trainer
from conspec_repro.training.references import locate_checkpoint, read_stored_settings
from conspec_repro.training.settings import RunSettings
from conspec_repro.training.trainer import Trainer
from conspec_repro.training.user_code import check_data_unchanged, load_stored_code
from conspec_repro.validation import validate_settings

MAX_NAME_LENGTH = 120


class EvaluationSettings(Schema):
    episodes: Annotated[int, Field(ge=1, le=10_000)] = 256
    seed: Annotated[int, Field(ge=0)] = 0
    trust_code: bool = False


@dataclass(frozen=True)
class Evaluation:
    """The scores of one checkpoint."""

    update: int  # of the checkpoint
    returns: np.ndarray  # (episodes,)
    mean_return: float
    standard_error: float | None  # of the mean return; None for one episode
    success_rate: float | None  # None without a success signal
    gif_path: Path  # the first episode; the scores are in the JSON file of the same name
    render_error: str | None  # why the GIF shows observations, if the environment's `render` failed


def load_checkpoint_trainer(path: Path, overrides: Sequence[str], trust_code: bool) -> tuple[Trainer, RunSettings]:
    """Return the trainer in the run directory or checkpoint `path`, and its settings with `overrides` applied."""
    directory, checkpoint_path = locate_checkpoint(path)
    stored = read_stored_settings(directory)
    sources_by_group = load_stored_code(directory, stored, trust_code)
    settings, replaced = _override_settings(stored, overrides)
    check_data_unchanged(sources_by_group, directory, replaced)
    settings.env.validate_run(settings)
    return load_trainer(settings, checkpoint_path), settings


def evaluate_checkpoint(path: Path, arguments: Sequence[str]) -> Evaluation:
    """Evaluate the run directory or checkpoint `path` under the overrides `arguments`, and write `evaluations/`."""
    values, overrides = _split_arguments(arguments) if arguments else ({}, [])
    options = validate_settings(EvaluationSettings, values)
    trainer, settings = load_checkpoint_trainer(path, overrides, options.trust_code)
    batches = collect_evaluation_episodes(trainer, settings, options.episodes, options.seed)
    first_batch = next(batches)  # the other batches' observations are dropped as they arrive
    outcomes = [(episodes.returns, episodes.success) for episodes in chain([first_batch], batches)]
    returns = torch.cat([returns for returns, _ in outcomes]).numpy()
    successes = [success for _, success in outcomes if success is not None]
    name = re.sub(r"[^\w=.-]", "_", "-".join([f"update={trainer.counters.update}", *arguments]))
    if len(name) > MAX_NAME_LENGTH:
        name = f"{name[: MAX_NAME_LENGTH - 9]}-{zlib.crc32(name.encode()):08x}"
    gif, render_error = record_first_episode(first_batch, trainer, settings, options.episodes, options.seed)
    evaluation = Evaluation(
        update=trainer.counters.update,
        returns=returns,
        mean_return=float(returns.mean()),
        standard_error=float(returns.std(ddof=1) / len(returns) ** 0.5) if len(returns) > 1 else None,
        success_rate=torch.cat(successes).sum().item() / len(returns) if successes else None,
        gif_path=locate_checkpoint(path)[0].path / "evaluations" / f"{name}.gif",
        render_error=render_error,
    )
    scores = {
        "update": evaluation.update,
        "env": settings.env.model_dump(mode="json"),
        **options.model_dump(exclude={"trust_code"}),
        "return": evaluation.mean_return,
        "return_standard_error": evaluation.standard_error,
        "success": evaluation.success_rate,
    }
    write_json(evaluation.gif_path.with_suffix(".json"), scores)
    write_atomically(evaluation.gif_path, gif)
    return evaluation


def _split_arguments(arguments: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """Return the values for `EvaluationSettings`, and the overrides of the run's settings."""
    from conspec_repro.config.overrides import get_override_key  # imports Hydra

    values = {}
    overrides = []
    for argument in arguments:
        key = get_override_key(argument)
        if key in EvaluationSettings.model_fields:
            values[key] = argument.partition("=")[2]
        elif key.startswith("env.") or key in ("device", "threads", "backbone.greedy"):
            overrides.append(argument)
        else:
            raise UserError(
                f"{argument}: an evaluation takes only "
                "env.*, backbone.greedy, episodes, seed, device, threads and trust_code."
            )
    return values, overrides


def _override_settings(stored: RunSettings, overrides: Sequence[str]) -> tuple[RunSettings, set[str]]:
    """Return `stored` with `overrides` applied, and the stored values that they replace."""
    if not overrides:
        return stored.copy_with(env=stored.env.resolve_defaults()), set()
    from conspec_repro.config.compose import apply_overrides  # imports Hydra
    from conspec_repro.config.overrides import get_override_key

    overridden_keys = set(map(get_override_key, overrides))
    replaced = {str(value) for key, value in flatten_settings(stored.model_dump()).items() if key in overridden_keys}
    return apply_overrides(stored, overrides), replaced
