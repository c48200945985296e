"""Trust records for the code that this user has trained with. They are outside the untrusted run directories."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs


def mark_trusted(description: Any) -> None:
    """Record the JSON-serialisable `description` of some code. Without a writable home, it stays untrusted."""
    path = _get_marker_path(description)
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch()


def is_trusted(description: Any) -> bool:
    return _get_marker_path(description).exists()


def _get_marker_path(description: Any) -> Path:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()
    return platformdirs.user_state_path("conspec-repro") / "trusted" / digest
