"""Why ConSpec has added no bonus, from its logged metrics. It imports no torch."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

MIN_SEPARATION = 0.01  # a smaller gap between the mean peak scores of successes and failures counts as none
SEPARATION_WINDOW = 10  # updates


def explain_missing_bonus(metrics: pd.DataFrame, settings: Mapping[str, Any]) -> str | None:
    """Return one sentence on why ConSpec added no bonus, or None if it added one or the run has no ConSpec.

    Args:
        metrics: One row per update, with the columns of `metrics.csv`.
        settings: The run's settings under dotted keys, such as `credit.success`.
    """
    if metrics.empty or "success_buffer_full" not in metrics or "credit.lam" not in settings:
        return None
    metrics = metrics.reindex(columns=["bonus", "success", "separation", "frozen_prototypes"]).astype(float)
    if metrics["bonus"].fillna(0).any():
        return None
    return f"ConSpec added no bonus in {len(metrics)} updates: {_find_cause(metrics, settings)}."


def _find_cause(metrics: pd.DataFrame, settings: Mapping[str, Any]) -> str:
    if settings["credit.lam"] == 0:
        return "lam is 0"
    if metrics["bonus"].isna().all():  # it is logged once the success buffer is full
        success_rule = _describe_success_rule(metrics, settings)
        return f"it needs {settings['credit.buffer_size']} stored successes and has fewer, where {success_rule}"
    separations = metrics["separation"].dropna().tail(SEPARATION_WINDOW)
    if len(separations) == SEPARATION_WINDOW and separations.mean() < MIN_SEPARATION:
        return (
            "its prototypes score successes and failures alike, which happens if no single observation "
            "distinguishes them, as in a task that depends only on actions or on the order of observations"
        )
    if settings["credit.paying"] == "frozen" and not metrics["frozen_prototypes"].fillna(0).any():
        return "paying=frozen, and no prototype has frozen yet"
    return f"no prototype has scored an observation above score_floor={settings['credit.score_floor']:g} yet"


def _describe_success_rule(metrics: pd.DataFrame, settings: Mapping[str, Any]) -> str:
    rule = settings["credit.success"]
    if rule == "goal_or_top":
        rule = "goal" if metrics["success"].notna().any() else "top"
    return {
        "rewarded": f"a success has a reward above ordinary_reward={settings['credit.ordinary_reward']:g}",
        "top": "a success has one of its batch's highest returns, and a batch of equal returns has none",
        "ranked": "a success has one of the highest recent returns, and equal returns give none",
        "goal": "a success is an episode that the environment reports as one",
        "function": "a success is an episode for which the success function returns true",
    }[rule]
