"""Each condition's task and method, derived from its settings or named by a style file."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from conspec_repro.analysis.comparison import ReturnMeasure
from conspec_repro.analysis.conditions import Condition, find_varying_keys, format_settings
from conspec_repro.analysis.style import Layout, MethodStyle, TaskStyle, complete_line_styles
from conspec_repro.errors import UserError, format_suggestion
from conspec_repro.runs.files import read_yaml
from conspec_repro.runs.keys import format_value
from conspec_repro.validation import validate_settings

COMPONENT_KEYS = ("backbone", "credit", "shapers", "auxiliary", "preset", "backbone.code", "credit.code")


class StyleFile(Layout):
    """The file of `--style`. The keys of `methods` and `tasks` are selectors: `key=value` terms, or a label."""

    methods: dict[str, MethodStyle | None] = Field(default_factory=dict)
    tasks: dict[str, TaskStyle | None] = Field(default_factory=dict)
    measure: ReturnMeasure = "final_return"  # the return that is normalised
    x_label: str | None = None
    y_label: str | None = None


def read_style(path: str | Path | None) -> StyleFile:
    """Return the style in the YAML file at `path`, or the default style if `path` is None."""
    if path is None:
        return StyleFile()
    if not isinstance(values := read_yaml(Path(path)), dict):
        raise UserError(f"{path} is not a style file: it needs keys such as methods, tasks and size.")
    try:
        return validate_settings(StyleFile, values)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def name_conditions(conditions: Sequence[Condition]) -> list[Condition]:
    """Return `conditions` with a `task`, a `method` and a `line_style` per method, unless they already have them.

    Conditions of different tasks share a method if they have the same components, and agree on every setting that
    varies within a task. Settings that vary only between tasks, such as an environment's defaults, are ignored.
    """
    if all(condition.task for condition in conditions):
        return list(conditions)
    task_keys = find_varying_keys([_select_task_settings(condition) for condition in conditions])
    method_keys = _find_method_keys(conditions)
    named = []
    for condition in conditions:
        task = format_settings(condition.settings, task_keys) or _format_environment(condition)
        method = format_settings(condition.settings, method_keys) or format_settings(condition.settings, ["credit"])
        named.append(replace(condition, task=task, method=method))
    return assign_line_styles(_use_unambiguous_labels(named))


def name_reported_conditions(conditions: Sequence[Condition]) -> list[Condition]:
    """Return the result of `name_conditions` without tuning runs, whose selection would bias a comparison."""
    return name_conditions([condition for condition in conditions if "tuning" not in condition.settings])


def assign_line_styles(conditions: Sequence[Condition]) -> list[Condition]:
    """Return `conditions` with one line style per method, so that a method looks the same in every panel."""
    styles: dict[str, dict[str, Any]] = {}
    for condition in conditions:
        styles[condition.method] = condition.line_style | styles.get(condition.method, {})
    completed = dict(zip(styles, complete_line_styles(list(styles.values())), strict=True))
    return [replace(condition, line_style=completed[condition.method]) for condition in conditions]


def apply_style(conditions: Sequence[Condition], style: StyleFile) -> list[Condition]:
    """Return the `conditions` that `style` selects, with its order, labels, colours and references.

    An empty `methods` or `tasks` selects all. If either has entries, tuning runs are omitted.
    """
    if not (style.methods or style.tasks):
        return list(conditions)
    reported = name_reported_conditions(conditions)
    method_selectors = _match_selectors("method", list(style.methods), reported)
    task_selectors = _match_selectors("task", list(style.tasks), reported)
    selected = [index for index in method_selectors if index in task_selectors]
    if not selected:
        raise UserError("No run matches both one of the style's methods and one of its tasks.")
    if style.tasks:
        selected.sort(key=lambda index: list(style.tasks).index(task_selectors[index]))
    styled = []
    for index in selected:
        condition = reported[index]
        method = style.methods.get(method_selectors[index]) or MethodStyle()
        task = style.tasks.get(task_selectors[index]) or TaskStyle()
        condition = replace(condition, method=method.label or condition.method, task=task.label or condition.task)
        line_style = method.get_line_style()
        styled.append(replace(condition, line_style=line_style, reference=task.reference or condition.reference))
    check_names(styled)
    groups = group_by_task(assign_line_styles(styled))
    return [
        replace(condition, label=f"{condition.method}, {task}" if len(groups) > 1 else condition.method)
        for task, group in groups.items()
        for condition in group
    ]


def group_by_task(conditions: Sequence[Condition]) -> dict[str, list[Condition]]:
    """Return named `conditions` by task, in order of appearance."""
    groups: dict[str, list[Condition]] = {}
    for condition in conditions:
        groups.setdefault(condition.task, []).append(condition)
    return groups


def check_names(conditions: Sequence[Condition]) -> None:
    """Raise `UserError` if one task name covers two environments, or one method name two conditions of a task."""
    for task, group in group_by_task(conditions).items():
        if keys := find_varying_keys([_select_task_settings(condition) for condition in group]):
            raise UserError(f"The task {task!r} has runs of several environments, which differ in {keys[0]}.")
        conditions_by_method: dict[str, Condition] = {}
        for condition in group:
            other = conditions_by_method.setdefault(condition.method, condition)
            if other is not condition:
                keys = find_varying_keys([other.settings, condition.settings]) or ["their budgets"]
                raise UserError(
                    f"The method {other.method!r} has two conditions on {task!r}, which differ in {keys[0]}."
                )


def check_complete(conditions: Sequence[Condition]) -> None:
    """Raise `UserError` unless the named `conditions` contain every method exactly once on every task."""
    if not conditions:
        raise UserError("Cannot aggregate across tasks: there are only tuning runs.")
    check_names(conditions)
    methods = dict.fromkeys(condition.method for condition in conditions)
    for task, group in group_by_task(conditions).items():
        task_methods = {condition.method for condition in group}
        if missing := [method for method in methods if method not in task_methods]:
            raise UserError(
                f"Cannot aggregate across tasks: the method {missing[0]!r} has no run on the task {task!r}. "
                "Train it, or select fewer methods or tasks."
            )


def _select_task_settings(condition: Condition) -> dict[str, Any]:
    tuning = {"tuning": True} if "tuning" in condition.settings else {}
    task = json.loads(condition.get_task_key())
    return {key: value for key, value in condition.settings.items() if key in task} | tuning


def _format_environment(condition: Condition) -> str:
    keys = [key for key in ("env.id", "env.game", "env") if key in condition.settings]
    return format_settings(condition.settings, keys[:1]) or "task"


def _find_method_keys(conditions: Sequence[Condition]) -> list[str]:
    """Return the component keys that vary, then the keys that distinguish a task's conditions with equal components."""
    all_settings = [condition.settings for condition in conditions]
    components = [{key: settings[key] for key in COMPONENT_KEYS if key in settings} for settings in all_settings]
    # The empty key sorts first, so `find_varying_keys` omits every key that the task and the components determine.
    identified_settings = [
        {"": [_select_task_settings(condition), component]} | condition.settings
        for condition, component in zip(conditions, components, strict=True)
    ]
    return [key for key in find_varying_keys(components) + find_varying_keys(identified_settings) if key]


def _use_unambiguous_labels(conditions: Sequence[Condition]) -> list[Condition]:
    """Name the methods by their conditions' labels if the two correspond one to one, as a figure's labels may."""
    pairs = {(condition.method, condition.label) for condition in conditions}
    if len(pairs) == len({method for method, _ in pairs}) == len({label for _, label in pairs}):
        return [replace(condition, method=condition.label) for condition in conditions]
    return list(conditions)


def _match_selectors(attribute: str, selectors: Sequence[str], conditions: Sequence[Condition]) -> dict[int, str]:
    """Map the index of each selected condition to the first selector that matches it, in the selectors' order."""
    if not selectors:
        return dict.fromkeys(range(len(conditions)), "")
    names = [getattr(condition, attribute) for condition in conditions]
    matches: dict[int, str] = {}
    for selector in selectors:
        indices = [
            index
            for index, condition in enumerate(conditions)
            if index not in matches and (selector == names[index] or _has_settings(condition.settings, selector))
        ]
        if not indices:
            hint = format_suggestion(selector, names) or f" The runs have: {'; '.join(dict.fromkeys(names))}."
            raise UserError(f"The style's {attribute} {selector!r} matches no remaining run.{hint}")
        matches |= dict.fromkeys(indices, selector)
    return matches


def _has_settings(settings: Mapping[str, Any], selector: str) -> bool:
    terms = [term.partition("=") for term in selector.split()]
    return bool(terms) and all(key in settings and format_value(settings[key]) == value for key, _, value in terms)
