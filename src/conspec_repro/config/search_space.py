"""Search spaces, in the override syntax of Hydra's Optuna sweeper."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, cast

from hydra.core.override_parser.types import IntervalSweep, Override

from conspec_repro.config.options import GROUPS
from conspec_repro.config.overrides import deduplicate_overrides, expand_sweep, parse_overrides, quote_text
from conspec_repro.errors import UserError
from conspec_repro.runs.directory import OPERATIONAL_SETTINGS
from conspec_repro.runs.keys import format_value

SYNTAX_HINT = "Write KEY=A,B, KEY='interval(LOW,HIGH)' or KEY='tag(log,interval(LOW,HIGH))'."
SIGNIFICANT_DIGITS = 3  # of a sampled number, relative to the width of its interval


class Interval(NamedTuple):
    """The numbers from `low` to `high` inclusive. They are integers if both bounds are."""

    low: float
    high: float
    is_logarithmic: bool

    @property
    def is_integer(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    def list_extreme_values(self) -> list[str]:
        return [self.format_value(self.low), self.format_value(self.high)]

    def format_value(self, value: float) -> str:
        """Return `value` rounded, so that a trial's overrides are short and reproduce it exactly."""
        if self.is_integer:
            return str(value)
        shared_digits = int(math.log10(max(abs(self.low), abs(self.high)) / (self.high - self.low)))
        rounded = float(f"{value:.{SIGNIFICANT_DIGITS + shared_digits}g}")
        return repr(min(max(rounded, self.low), self.high))


class Choices(NamedTuple):
    values: list[str]  # in override syntax
    is_ordered: bool  # true for a `range`

    def list_extreme_values(self) -> list[str]:
        return [self.values[0], self.values[-1]] if self.is_ordered else self.values


type Dimensions = dict[str, Interval | Choices]  # by the setting's key


def format_search_space(values_by_key: Mapping[str, Any]) -> list[str]:
    """Return an override for each key, whose value is a list of choices or a distribution in override syntax."""
    if not isinstance(values_by_key, Mapping):
        raise UserError(f'search_space={values_by_key!r}: must be a dict, such as {{"credit.lam": [0.1, 0.2]}}.')
    arguments = []
    for key, values in values_by_key.items():
        if isinstance(values, list | range) and values:
            values = ",".join(quote_text(value) if isinstance(value, str) else format_value(value) for value in values)
        if not isinstance(values, str):
            raise UserError(f'{key}: {values!r} must be a list of values, or text such as "interval(0.1,1)".')
        arguments.append(f"{key}={values}")
    return arguments


def split_search_space(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the `arguments` that have several values, and those that have one."""
    arguments = deduplicate_overrides(arguments)
    is_swept = [override.is_sweep_override() for override in parse_overrides(arguments)]
    swept = [argument for argument, flag in zip(arguments, is_swept, strict=True) if flag]
    return swept, [argument for argument in arguments if argument not in swept]


def parse_search_space(arguments: Sequence[str]) -> Dimensions:
    """Return the dimension that each of `arguments` defines, such as `backbone.lr=tag(log,interval(1e-4,1e-2))`."""
    if not arguments:
        raise UserError(f"A search needs a setting with several values. {SYNTAX_HINT}")
    return {override.key_or_group: _parse_dimension(override) for override in parse_overrides(arguments)}


def _parse_dimension(override: Override) -> Interval | Choices:
    key, line = override.key_or_group, str(override.input_line)
    if key in (*GROUPS, "shapers"):
        raise UserError(f"{line}: a search tunes one method on one task. Run a search for each value of {key}.")
    if key in (*OPERATIONAL_SETTINGS, "seed"):
        raise UserError(f"{line}: {key} is not a hyperparameter, and cannot be searched.")
    if not isinstance(sweep := override.value(), IntervalSweep):
        values = [argument.partition("=")[2] for (argument,) in expand_sweep([line])]
        return Choices(list(dict.fromkeys(values)), override.is_range_sweep())
    if unknown_tags := sorted(sweep.tags - {"log"}):
        raise UserError(f"{line}: the tag {unknown_tags[0]} is not supported. The only tag is log.")
    low, high = cast(float, sweep.start), cast(float, sweep.end)
    if not -math.inf < low < high < math.inf:
        raise UserError(f"{line}: the bounds must be finite, and the first must be below the second.")
    if sweep.tags and low <= 0:
        raise UserError(f"{line}: the bounds of a logarithmic interval must be above 0.")
    return Interval(low, high, bool(sweep.tags))
