"""A reproduction of ConSpec: contrastive introspection for long-term credit assignment."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from conspec_repro.auxiliary.objective import Objective as Objective
    from conspec_repro.auxiliary.objective_settings import ObjectiveSettings as ObjectiveSettings
    from conspec_repro.components import BackboneSettings as BackboneSettings
    from conspec_repro.components import CreditSettings as CreditSettings
    from conspec_repro.components import EnvironmentSettings as EnvironmentSettings
    from conspec_repro.drop_in.conspec import ConSpec as ConSpec
    from conspec_repro.episodes import Episodes as Episodes
    from conspec_repro.errors import UserError as UserError
    from conspec_repro.experiments.api import Run as Run
    from conspec_repro.experiments.api import build_figure as build_figure
    from conspec_repro.experiments.api import compose_settings as compose_settings
    from conspec_repro.experiments.api import evaluate_run as evaluate_run
    from conspec_repro.experiments.api import load_run as load_run
    from conspec_repro.experiments.api import search_hyperparameters as search_hyperparameters
    from conspec_repro.experiments.api import train as train
    from conspec_repro.experiments.api import train_sweep as train_sweep
    from conspec_repro.experiments.plotting import plot_runs as plot_runs
    from conspec_repro.experiments.search import SearchResult as SearchResult
    from conspec_repro.interfaces import Backbone as Backbone
    from conspec_repro.interfaces import BuildContext as BuildContext
    from conspec_repro.interfaces import RewardShaper as RewardShaper
    from conspec_repro.training.settings import RunSettings as RunSettings

_NAMES_BY_MODULE = {
    "experiments.plotting": ["plot_runs"],
    "experiments.api": [
        "compose_settings",
        "train",
        "train_sweep",
        "search_hyperparameters",
        "load_run",
        "evaluate_run",
        "build_figure",
        "Run",
    ],
    "experiments.search": ["SearchResult"],
    "training.settings": ["RunSettings"],
    "drop_in.conspec": ["ConSpec"],
    "episodes": ["Episodes"],
    "errors": ["UserError"],
    "interfaces": ["Backbone", "RewardShaper", "BuildContext"],
    "components": ["EnvironmentSettings", "BackboneSettings", "CreditSettings"],
    "auxiliary.objective": ["Objective"],
    "auxiliary.objective_settings": ["ObjectiveSettings"],
}
if not TYPE_CHECKING:  # type checkers read the `as` imports above
    __all__ = sorted(name for names in _NAMES_BY_MODULE.values() for name in names)


def __getattr__(name: str) -> Any:
    """Import a name on first use, so that `conspec --help` and the analysis start without torch."""
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
