"""The runs of a sweep."""

from collections.abc import Sequence

from conspec_repro.config.compose import compose_runs
from conspec_repro.config.options import read_sweep
from conspec_repro.config.overrides import expand_sweep, extract_hydra_overrides, extract_override
from conspec_repro.experiments.scheduling import deduplicate_runs
from conspec_repro.training.settings import RunSettings


def compose_sweep(arguments: Sequence[str]) -> tuple[list[str], list[RunSettings]]:
    """Return the launcher's overrides, and the deduplicated runs of the sweep that the other `arguments` define."""
    hydra_overrides, overrides = extract_hydra_overrides(arguments)
    sweep_name, overrides = extract_override(overrides, "sweep")
    if sweep_name is not None:
        overrides = [*read_sweep(sweep_name), *overrides]
    return hydra_overrides, deduplicate_runs(compose_runs(expand_sweep(overrides)))
