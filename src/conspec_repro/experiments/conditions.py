"""Reading the finished runs of one condition."""

from collections.abc import Sequence

from conspec_repro.analysis.conditions import Condition, find_solved_seeds, select_defining_settings
from conspec_repro.training.settings import RunSettings


def load_condition(label: str, runs: Sequence[RunSettings]) -> Condition:
    """Read the metrics of `runs`, which differ in `seed`, up to their budget, even if they were trained further."""
    condition = Condition(label, select_defining_settings(runs[0].model_dump(mode="json")))
    for run in runs:
        curve = run.directory.read_metrics()
        condition.curves[run.seed] = curve[: run.budget.find_last_update(curve)]
        if run.env_steps:
            condition.step_budgets[run.seed] = run.env_steps
    if runs[0].stop_when_solved:
        condition.stopped_seeds = find_solved_seeds(condition.curves)
    return condition
