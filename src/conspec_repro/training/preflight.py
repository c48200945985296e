"""Validation of a run before any of its files is written."""

from contextlib import closing

from conspec_repro.schema import Reference
from conspec_repro.training.settings import RunSettings
from conspec_repro.training.user_code import load_verified_code


def validate_run(settings: RunSettings) -> None:
    """Raise `UserError` if a component, the user's classes, the data or the source run is unusable."""
    load_verified_code(settings)
    for component in settings.components.values():
        component.validate_run(settings)
    data = vars(settings.backbone).get("data")
    has_inputs = settings.init_from or isinstance(data, Reference)
    if settings.has_external_learners or has_inputs or not settings.env.has_discrete_actions:
        _validate_trainer(settings, data)


def _validate_trainer(settings: RunSettings, data: object) -> None:
    """Build the trainer and load its inputs, including `backbone.data`. Only this step imports torch."""
    from conspec_repro.training.builder import build_trainer, load_teacher
    from conspec_repro.training.checkpoints import encode_state
    from conspec_repro.training.warm_start import warm_start

    settings = settings.copy_with(device="cpu")  # a cluster's login node has no GPU
    with closing((trainer := build_trainer(settings)).envs):
        warm_start(trainer, settings)
        encode_state(trainer.state_dict())
        if isinstance(data, Reference) and data.location.suffix != ".npz":
            load_teacher(data, settings, trainer.envs)
        elif trainer.dataset and isinstance(data, Reference):
            trainer.dataset.sample_episodes()
