"""The errors of the value-improvement path probe."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from conspec_repro.analysis.conditions import Condition
from conspec_repro.analysis.panels.base import MISSING_COLOUR, Panel, PlannedRun
from conspec_repro.analysis.probe import compute_errors_by_offset
from conspec_repro.errors import UserError

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class ProbePanel(Panel):
    layout = "list"
    requires_probes = True

    kind: Literal["probe"] = "probe"

    def validate_runs(self, runs: Sequence[PlannedRun]) -> None:
        if any(2 * (run.keep_every or run.updates) > run.updates for run in runs):
            raise UserError("A probe panel's runs must keep two checkpoints or more: set keep_every.")

    def draw(self, axes: Axes, conditions: Sequence[Condition]) -> None:
        import pandas as pd

        table = pd.DataFrame([compute_errors_by_offset(condition.probes) for condition in conditions]).sort_index(
            axis=1
        )
        draw_error_matrix(
            axes, table.to_numpy(float), [condition.label for condition in conditions], list(table.columns)
        )
        axes.set_xlabel("Values of so many checkpoints later")


def draw_error_matrix(axes: Axes, errors: np.ndarray, rows: Sequence[object], columns: Sequence[object]) -> None:
    """Draw `errors` (rows, columns) on a log scale. NaN, the error for a constant value function, is grey."""
    from matplotlib import colormaps
    from matplotlib.colors import LogNorm

    colormap = colormaps["viridis"].with_extremes(bad=MISSING_COLOUR)
    image = axes.imshow(np.ma.masked_invalid(errors).clip(1e-3), colormap, LogNorm(1e-3, 1), aspect="auto")
    axes.figure.colorbar(image, ax=axes, label="Held-out error / variance", format="%g")  # the default is math text
    axes.set_yticks(range(len(rows)), map(str, rows), fontsize="small")
    axes.set_xticks(range(len(columns)), map(str, columns), fontsize="small", rotation=90 * (len(columns) > 9))
    axes.grid(False)
