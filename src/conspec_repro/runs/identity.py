"""The hash in a run directory's name."""

import hashlib
import json
from collections.abc import Collection, Mapping
from typing import Any

from pydantic import BaseModel

from conspec_repro.runs.keys import REFERENCE_KEYS


def compute_hash(settings: BaseModel, excluded_keys: Collection[str], versions: Mapping[str, int]) -> str:
    """Return 12 hexadecimal digits that identify `settings` without `excluded_keys`, and the results `versions`."""
    # Leaving out nulls lets a release add an optional setting without renaming every run.
    identity: dict[str, Any] = settings.model_dump(mode="json", exclude=set(excluded_keys), exclude_none=True)
    for group, key in REFERENCE_KEYS:
        if isinstance(reference := (identity[group] if group else identity).get(key), dict):
            reference.pop("location", None)
    if shapers := getattr(settings, "shapers", None):
        identity["shapers"] = shapers.dump_identity()
    for group in identity.get("fingerprints", {}):
        # To a user's class, a null argument may differ from a missing one.
        arguments = getattr(settings, group).model_extra or {}
        identity[group] |= {key: None for key, value in arguments.items() if value is None}
    identity["versions"] = versions
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:12]
