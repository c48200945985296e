"""A figure's `tasks`, which repeat its conditions, panels and claims, and the styles of its conditions."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from conspec_repro.analysis.conditions import Condition
from conspec_repro.analysis.figure_spec import FigureSpec
from conspec_repro.analysis.naming import assign_line_styles
from conspec_repro.analysis.panels.base import PlannedRun
from conspec_repro.analysis.panels.curves import CurvesPanel
from conspec_repro.errors import UserError, format_suggestion


def expand_tasks(figure: FigureSpec) -> FigureSpec:
    """Return `figure` with a condition `NAME/TASK` for each condition and task, and each task's panels and claims."""
    for name, entry in figure.conditions.items():
        if entry.task is not None and entry.task not in figure.tasks:
            suggestion = format_suggestion(entry.task, figure.tasks)
            raise UserError(f"conditions.{name}.task={entry.task}: `tasks` has no such entry.{suggestion}")
    if not figure.tasks:
        return figure
    if figure.sweep:
        raise UserError("A figure with `tasks` needs `conditions` instead of a `sweep`.")
    values = figure.model_dump(exclude_unset=True)
    values["conditions"] = {
        f"{name}/{task}": _expand_condition(figure, name, task)
        for task in figure.tasks
        for name, entry in figure.conditions.items()
        if entry.task in (None, task)
    }
    values["panels"] = _expand_panels(figure)
    values["claims"] = _expand_claims(figure)
    return figure.model_validate(values)


def style_conditions(figure: FigureSpec, conditions: Mapping[str, Condition]) -> dict[str, Condition]:
    """Return `conditions` with the colours, tasks, methods and references of the expanded `figure`."""
    styled = dict(conditions)
    for name in styled.keys() & figure.conditions.keys():
        entry = figure.conditions[name]
        styled[name] = replace(styled[name], line_style=entry.get_line_style())
        if entry.task in figure.tasks:
            task = _get_task_label(figure, entry.task)
            names: dict[str, Any] = {"task": task, "method": entry.label, "label": f"{entry.label}, {task}"}
            styled[name] = replace(styled[name], reference=figure.tasks[entry.task].reference, **names)
    if not figure.tasks:
        return styled
    return dict(zip(styled, assign_line_styles(list(styled.values())), strict=True))


def name_planned_runs(figure: FigureSpec, runs: Mapping[str, PlannedRun]) -> dict[str, PlannedRun]:
    """Return `runs` with the tasks and methods that `style_conditions` will give their conditions."""
    conditions = style_conditions(figure, {name: Condition(name, run.settings) for name, run in runs.items()})
    return {name: runs[name]._replace(task=entry.task, method=entry.method) for name, entry in conditions.items()}


def _get_task_label(figure: FigureSpec, task: str) -> str:
    return figure.tasks[task].label or task


def _qualify_name(figure: FigureSpec, name: str, task: str) -> str:
    """Return the name of the condition `name` on `task`, or on the only task that it has."""
    return f"{name}/{figure.conditions[name].task or task}"


def _expand_condition(figure: FigureSpec, name: str, task: str) -> dict[str, Any]:
    """The condition's overrides take precedence over the task's."""
    entry, task_entry = figure.conditions[name], figure.tasks[task]
    presets = task_entry.presets | entry.presets
    return entry.model_dump(exclude_unset=True) | {
        "label": entry.label or name,
        "task": task,
        "overrides": task_entry.overrides + entry.overrides,
        "presets": {preset: task_entry.presets.get(preset, []) + entry.get_overrides(preset) for preset in presets},
        "tuned_on": entry.tuned_on and _qualify_name(figure, entry.tuned_on, task),
        "takes": {key: _qualify_name(figure, source, task) for key, source in entry.takes.items()},
    }


def _expand_panels(figure: FigureSpec) -> list[dict[str, Any]]:
    panels = []
    for panel in figure.panels:
        values = panel.model_dump(exclude_unset=True)
        names = panel.conditions or figure.conditions
        names_by_task = {
            task: [f"{name}/{task}" for name in names if figure.conditions[name].task in (None, task)]
            for task in figure.tasks
        }
        if panel.spans_tasks:
            panels.append(values | {"conditions": [name for group in names_by_task.values() for name in group]})
            continue
        if isinstance(panel, CurvesPanel):
            values.setdefault("own_scale", True)  # the returns of different tasks have unrelated scales
        for task, group in names_by_task.items():
            title = ": ".join(filter(None, [_get_task_label(figure, task), panel.title]))
            panels += [values | {"title": title, "conditions": group}] if group else []
    return panels


def _expand_claims(figure: FigureSpec) -> list[dict[str, Any]]:
    """A claim applies to every task, or to those of its conditions if it names any condition with a `task`."""
    claims = []
    for claim in figure.claims:
        named_tasks = {figure.conditions[name].task for name in claim.conditions} - {None}
        labels_by_names: dict[tuple[str, ...], list[str]] = {}
        for task in figure.tasks:
            if task in named_tasks or not named_tasks:
                names = tuple(_qualify_name(figure, name, task) for name in claim.conditions)
                labels_by_names.setdefault(names, []).append(_get_task_label(figure, task))
        for names, labels in labels_by_names.items():
            text = f"{', '.join(labels)}: {claim.claim}"
            claims.append(claim.model_dump(exclude_unset=True) | {"claim": text, "conditions": list(names)})
    return claims
