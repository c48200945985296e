"""Initialising a run from another run's checkpoint: `init_from`."""

from collections.abc import Collection
from typing import Any

from conspec_repro.errors import UserError
from conspec_repro.interfaces import WarmStartHook
from conspec_repro.training.references import open_run
from conspec_repro.training.settings import RunSettings
from conspec_repro.training.trainer import Trainer


def warm_start(trainer: Trainer, settings: RunSettings) -> None:
    """Load the state of each component that both runs have. Counters and random streams are not loaded."""
    states = {}
    if source := settings.init_from:
        source_settings, checkpoint = open_run(source, settings)
        states = checkpoint["learners"]
        trainer.counters.rewarded = checkpoint["totals"]["rewarded"]
        if settings.freeze_representation:  # the heads keep their initial weights
            initial = trainer.backbone.state_dict()
            head_names = trainer.network.head_names
            heads = {key: value for key, value in initial["network"].items() if key.partition(".")[0] in head_names}
            states["backbone"] = initial | {"network": states["backbone"]["network"] | heads}
        if getattr(source_settings.auxiliary, "name", None) != getattr(settings.auxiliary, "name", None):
            states.pop("auxiliary", None)
        for name, component in trainer.components.items():
            try:
                if name in states:
                    plugin_keys = getattr(settings.components.get(name), "model_extra", None) or ()
                    component.load_state_dict(_keep_hyperparameters(states[name], component.state_dict(), plugin_keys))
            except (RuntimeError, KeyError, ValueError) as error:
                raise UserError(
                    f"Cannot load component {name!r} from init_from={source.location}: parameter names or shapes "
                    "differ. Use the same backbone, preset, widths and observation space."
                ) from error
        trainer.load_wrapper_state(checkpoint)
    for name, shaper in trainer.shapers.items():
        if isinstance(shaper, WarmStartHook):
            shaper.finish_warm_start(name in states)


def _keep_hyperparameters(source: Any, initial: Any, setting_keys: Collection[str] = ()) -> Any:
    """Return the `source` state with this run's hyperparameters, taken from its `initial` state.

    Those are torch optimisers' parameter groups, learning-rate schedulers, and numbers named in `setting_keys`.
    """
    if type(source) in (list, tuple) and type(initial) is type(source) and len(source) == len(initial):
        return type(source)(map(_keep_hyperparameters, source, initial))
    if not (type(source) is dict and type(initial) is dict):
        return source
    if "last_epoch" in initial and "_last_lr" in initial:
        return initial
    merged = {key: _keep_hyperparameters(value, initial.get(key)) for key, value in source.items()}
    for key, value in initial.items():
        if key == "param_groups" or (key in setting_keys and isinstance(value, int | float | str)):
            merged[key] = value
    return merged
