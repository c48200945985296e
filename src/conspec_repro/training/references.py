"""Runs on which a run depends, identified by their settings and their update count."""

from pathlib import Path
from typing import Any

from conspec_repro.errors import UserError
from conspec_repro.runs.directory import RunDirectory
from conspec_repro.runs.keys import format_value
from conspec_repro.runs.references import check_unchanged
from conspec_repro.schema import Reference
from conspec_repro.training.settings import RunSettings
from conspec_repro.validation import validate_settings


def locate_checkpoint(run: Path) -> tuple[RunDirectory, Path]:
    """Return the run directory and the checkpoint path for `run`, which is either of the two."""
    directory = RunDirectory.open_existing(run.parent if run.suffix == ".pt" else run)
    return directory, run if run.suffix == ".pt" else directory.checkpoint_path


def create_run_reference(path: Path) -> Reference:
    return _read_run(path)[0]


def read_stored_settings(directory: RunDirectory, device: str | None = "cpu") -> RunSettings:
    """Return the stored settings, with `device` replaced unless it is None. No user code is executed."""
    config = directory.read_config() | {"trust_code": False} | ({"device": device} if device else {})
    try:
        settings = validate_settings(RunSettings, config)
    except UserError as error:
        raise UserError(f"{directory.path / 'config.yaml'}: {error}") from None
    vars(settings)["directory"] = directory  # fills the cached property, whose lookup may import the user's modules
    return settings


def open_run(reference: Reference, consumer: RunSettings) -> tuple[RunSettings, dict[str, Any]]:
    """Return the settings and the checkpoint of a run whose agent the run `consumer` will use."""
    actual, settings, checkpoint = _read_run(reference.location)
    check_unchanged(reference, actual)
    source_env, consumer_env = vars(settings.env), vars(consumer.env)
    if all(
        source_env.get(key) == consumer_env.get(key) for key in ("name", "id", "kwargs", "wrappers", "wrapper_kwargs")
    ):
        for key in ("image_layout", "image_shapes", "pixel_scale", "scale_vector"):
            if source_env.get(key) != consumer_env.get(key):
                raise UserError(
                    f"{reference.location} was trained on the same environment with a different observation format. "
                    f"Add env.{key}={format_value(source_env[key])}."
                )
    return settings, checkpoint


def _read_run(path: Path) -> tuple[Reference, RunSettings, dict[str, Any]]:
    from conspec_repro.training.checkpoints import load_checkpoint  # imports torch

    directory, checkpoint_path = locate_checkpoint(path)
    settings, checkpoint = read_stored_settings(directory), load_checkpoint(checkpoint_path)
    group = settings.compute_group_name(directory.read_metadata()["results_versions"])
    name = f"{group}@{checkpoint['totals']['update']}"
    return Reference(name=name, seed=settings.seed, location=path), settings, checkpoint
