"""How long a run trains."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from conspec_repro.runs.solved import find_solved_update

if TYPE_CHECKING:
    import pandas as pd

BUDGET_KEYS = ("updates", "env_steps")  # an override of one replaces the other


class Budget(NamedTuple):
    """Training ends with the first update that reaches both counts, or with `stop_when_solved` the solved update.

    One of the counts is 0, except in a run that is shared by a budget of each kind.
    """

    updates: int
    env_steps: int
    stop_when_solved: bool

    def is_reached(self, update: float, env_steps: float) -> bool:
        return update >= self.updates and env_steps >= self.env_steps

    def compute_progress(self, update: float, env_steps: float) -> float:
        """Return the fraction of the budget that `update` updates with `env_steps` environment steps have used."""
        return min(1, *(used / total for used, total in [(update, self.updates), (env_steps, self.env_steps)] if total))

    def subtract(self, update: int, env_steps: int) -> "Budget":
        """Return the budget that remains after `update` updates with `env_steps` environment steps."""
        return self._replace(updates=max(self.updates - update, 0), env_steps=max(self.env_steps - env_steps, 0))

    def find_last_update(self, curve: "pd.DataFrame") -> int:
        """Return the update at which training ends, given the columns `env_steps` and `success` of a complete run."""
        last_update = max(self.updates, int(np.searchsorted(curve["env_steps"], self.env_steps)) + 1)
        return int(min(last_update, find_solved_update(curve["success"]) if self.stop_when_solved else math.inf))

    def estimate_update_count(self, steps_per_update: float) -> int:
        """Return the number of updates in the budget, if each has `steps_per_update` environment steps."""
        return max(self.updates, math.ceil(self.env_steps / steps_per_update))
