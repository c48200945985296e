"""Hydra's `key=value` grammar. If two overrides set the same key, the later takes precedence."""

import functools
import itertools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from conspec_repro.config.user_config import is_yaml_path
from conspec_repro.errors import UserError
from conspec_repro.runs.budget import BUDGET_KEYS
from conspec_repro.runs.files import MAX_YAML_DEPTH

PATH_KEYS = ("out", "to", "sweep")
SWEPT_PATH_KEYS = ("backbone.data", "init_from", "env.path")  # a comma in their values defines a sweep
MAX_RUN_COUNT = 10_000


def quote_text(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def parse_overrides(arguments: Sequence[str]) -> list[Override]:
    return [_parse_override(argument) for argument in arguments]


def get_override_key(argument: str) -> str:
    return _parse_override(argument).key_or_group


def deduplicate_overrides(arguments: Sequence[str]) -> list[str]:
    """Return the last of `arguments` for each key. `updates` and `env_steps` count as one key."""
    by_key: dict[object, str] = {}
    for argument in arguments:
        key = get_override_key(argument)
        by_key[BUDGET_KEYS if key in BUDGET_KEYS and not argument.endswith("=null") else key] = argument
    return list(by_key.values())


def check_single_budget(arguments: Sequence[str]) -> None:
    """Raise `UserError` if `arguments`, from one command or one list in a file, set both kinds of budget."""
    budgets = {get_override_key(argument): argument for argument in arguments if not argument.endswith("=null")}
    if all(key in budgets for key in BUDGET_KEYS):
        raise UserError(f"{' and '.join(budgets[key] for key in BUDGET_KEYS)}: a run has one budget. Remove one.")


def check_unique_keys(arguments: Sequence[str], path: Path) -> None:
    """Raise `UserError` if the overrides from the file `path` repeat a key, since all but the last would be dropped."""
    if repeated := [key for key, count in Counter(map(get_override_key, arguments)).items() if count > 1]:
        raise UserError(f"{path}: {repeated[0]} is given twice. In a sweep, write {repeated[0]}=A,B.")
    check_single_budget(arguments)


def get_single_value(override: Override) -> Any:
    if override.is_sweep_override():
        raise UserError(f"{override.input_line}: several values need `conspec train -m`. For a decimal, write 0.2.")
    if override.is_delete():
        raise UserError(f"{override.input_line}: settings cannot be deleted.")
    return override.value()


def extract_override(arguments: Sequence[str], key: str) -> tuple[Any, list[str]]:
    """Return the last value of `key` in `arguments`, or None, and the remaining arguments."""
    values = [get_single_value(override) for override in parse_overrides(arguments) if override.key_or_group == key]
    return values[-1] if values else None, [argument for argument in arguments if get_override_key(argument) != key]


def extract_hydra_overrides(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the `arguments` that configure Hydra, and the remaining arguments."""
    check_single_budget(arguments)
    extracted = [argument for argument in arguments if get_override_key(argument).startswith(("hydra.", "hydra/"))]
    return extracted, [argument for argument in arguments if argument not in extracted]


def expand_sweep(arguments: Sequence[str]) -> list[list[str]]:
    """Return each run's overrides: the Cartesian product of `arguments`, with the first key varying slowest."""
    axes = []
    run_count = 1
    for override in parse_overrides(deduplicate_overrides(arguments)):
        if not override.is_sweep_override():
            axes.append([str(override.input_line)])
            continue
        if not override.is_discrete_sweep():
            raise UserError(f"{override.input_line}: sweep a list of values or a range(...).")
        values = list(itertools.islice(override.sweep_string_iterator(), MAX_RUN_COUNT + 1))
        run_count *= len(values)
        if not 0 < run_count <= MAX_RUN_COUNT:
            raise UserError(f"{override.input_line}: a sweep must have from 1 to {MAX_RUN_COUNT:,} runs.")
        axes.append([f"{override.get_key_element()}={value}" for value in values])
    return [list(combination) for combination in itertools.product(*axes)]


@functools.cache  # parsing takes 1 ms per argument, and a sweep repeats its arguments
def _parse_override(argument: str) -> Override:
    key, _, value = argument.partition("=")
    depths = itertools.accumulate((character in "[{(") - (character in "]})") for character in value)
    if max(depths, default=0) + key.count(".") > MAX_YAML_DEPTH:
        raise UserError(f"{key[:200]}: its value is nested deeper than the limit of {MAX_YAML_DEPTH} levels.")
    may_sweep = key in SWEPT_PATH_KEYS or is_yaml_path(value)
    is_path = key in PATH_KEYS or (may_sweep and "," not in value and value != "null")
    if is_path and not value.startswith(("'", '"')):
        argument = f"{key}={quote_text(value)}"  # unquoted, the grammar rejects accents and splits at commas
    try:
        return OverridesParser.create().parse_overrides([argument])[0]
    except HydraException:
        raise UserError(f"{argument}: not a valid override. Write key=value, quoting special characters.") from None
