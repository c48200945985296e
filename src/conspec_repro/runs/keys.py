"""Nested settings under the dotted keys that the command line uses."""

from collections.abc import Mapping
from typing import Any

# The (group, key) of each setting that may be a `Reference`, whose location does not affect results.
REFERENCE_KEYS = (("", "init_from"), ("backbone", "data"), ("backbone", "code"), ("credit", "code"))


def flatten_settings(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"env": {"name": "atari", "game": "pong"}} gives {"env": "atari", "env.game": "pong"}."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat |= flatten_settings(value, f"{prefix}{key}.")
        else:
            flat[prefix[:-1] if key == "name" and prefix else prefix + key] = value
    return flat


def format_value(value: Any) -> str:
    """Format `value` in override syntax."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    if isinstance(value, list):
        return f"[{','.join(map(format_value, value))}]"
    if isinstance(value, Mapping):
        entries = ",".join(f"{key}:{format_value(entry)}" for key, entry in value.items())
        return f"{{{entries}}}"
    return str(value)
