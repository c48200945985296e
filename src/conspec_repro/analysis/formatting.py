"""Number formatting."""

import math

SIGNIFICANT_DIGITS = 3
MINIMUM_DECIMALS = 2
NOT_APPLICABLE = "not applicable"


def format_number(value: float) -> str:
    """Return `value` with at least three significant digits: 498.25, 9.31, 0.00104, 1.00e+30. NaN gives ""."""
    if value == 0 or not math.isfinite(value):
        return format_fixed(abs(value) if value == 0 else value, MINIMUM_DECIMALS)
    scientific = f"{value:.{SIGNIFICANT_DIGITS - 1}e}"
    exponent = int(scientific.partition("e")[2])
    if not -5 < exponent < 9:
        return scientific
    return format_fixed(value, max(MINIMUM_DECIMALS, SIGNIFICANT_DIGITS - 1 - exponent))


def format_fixed(value: float, decimals: int = 0) -> str:
    """Return a count or a probability with `decimals` decimals. NaN gives "", and infinity gives "∞"."""
    if math.isnan(value):
        return ""
    return f"{value:.{decimals}f}".replace("inf", "∞")
