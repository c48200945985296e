"""What a run's prototypes match, and how well its features predict other checkpoints' values."""

from pathlib import Path

import numpy as np
import torch

from conspec_repro.analysis.observations import extract_first_image
from conspec_repro.analysis.probe import MAX_CHECKPOINT_COUNT, compute_probe_errors
from conspec_repro.analysis.prototypes import PrototypeView
from conspec_repro.errors import UserError
from conspec_repro.runs.directory import RunDirectory
from conspec_repro.runs.files import write_atomically
from conspec_repro.training.checkpoints import load_checkpoint
from conspec_repro.training.probing import compute_features_and_values
from conspec_repro.training.references import locate_checkpoint, read_stored_settings
from conspec_repro.training.user_code import load_stored_code


def inspect_run(path: Path, probe: bool, trust_code: bool) -> Path:
    """Plot the prototypes of the run or checkpoint `path`, or with `probe` its probe. Return the image's path."""
    directory, checkpoint_path = locate_checkpoint(path)
    if probe:
        return _save_probe(directory, trust_code)
    if "prototypes" not in (credit := directory.read_config()["credit"]):
        raise UserError(f"{directory.path} has credit={credit['name']}, and so no prototypes. Did you mean --probe?")
    if image_path := save_prototypes(directory, checkpoint_path):
        return image_path
    raise UserError(
        f"{checkpoint_path}: the success buffer is not yet full, so no prototype is trained. Raise updates."
    )


def load_prototype_view(directory: RunDirectory, checkpoint_path: Path) -> PrototypeView | None:
    """Score the latest stored episodes, without running the user's code. None if no prototypes have been trained."""
    settings = read_stored_settings(directory)
    torch.set_num_threads(settings.threads)  # as in training; idle threads spin between these small operations
    device = torch.device("cpu")
    rng = np.random.default_rng(0)
    state = load_checkpoint(checkpoint_path)["learners"].get("credit", {})
    try:
        scorer = settings.credit.load_scorer(state, lambda shape: settings.create_context(shape, None, device, rng))
    except (RuntimeError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{checkpoint_path} does not match the config.yaml beside it.") from error
    if scorer is None or (buffers := scorer.get_stored_episodes()) is None:
        return None
    shapes = settings.env.embedded_image_shapes
    successes, failures = (
        [
            (extract_first_image(observations.numpy(), shapes), scorer.score_observations(observations).numpy())
            for observations in episodes
        ]
        for episodes in buffers
    )
    return PrototypeView.from_episodes(successes, failures, scorer.frozen.numpy(), scorer.score_floor)


def save_prototypes(directory: RunDirectory, checkpoint_path: Path) -> Path | None:
    """Plot the prototypes next to `checkpoint_path`, and return the image's path, or None if they are untrained."""
    from conspec_repro.analysis.plots import render_prototypes, save_figure  # training needs no Matplotlib

    if not (view := load_prototype_view(directory, checkpoint_path)):
        return None
    stem = checkpoint_path.with_name(checkpoint_path.stem.replace("checkpoint", "prototypes"))
    return save_figure(render_prototypes(view, directory.path.name), stem)


def probe_run(
    directory: RunDirectory, last_update: float = np.inf, trust_code: bool = False
) -> tuple[list[int], np.ndarray]:
    """Return the updates of M evenly spaced kept checkpoints, and the probe's errors (M, M) between them."""
    paths = {update: path for update, path in directory.find_kept_checkpoints().items() if update <= last_update}
    if len(paths) < 2:
        raise UserError(
            f"The probe needs two kept checkpoints, and {directory.path} has {len(paths)}. Train with keep_every."
        )
    updates = list(paths)[:: -(-len(paths) // MAX_CHECKPOINT_COUNT)]
    settings = read_stored_settings(directory)
    load_stored_code(directory, settings, trust_code)
    return updates, compute_probe_errors(*compute_features_and_values(settings, [paths[update] for update in updates]))


def _save_probe(directory: RunDirectory, trust_code: bool) -> Path:
    """Write the probe's errors as a table and an image in the run directory, and return the image's path."""
    import pandas as pd

    from conspec_repro.analysis.plots import render_probe, save_figure

    updates, errors = probe_run(directory, trust_code=trust_code)
    table = pd.DataFrame(errors, pd.Index(updates, name="features_of_update"), updates)
    write_atomically(directory.path / "probe.csv", table.to_csv(float_format="%.4g", lineterminator="\n").encode())
    return save_figure(render_probe(updates, errors, directory.path.name), directory.path / "probe")
