"""A run's provenance: package versions, commit and hardware."""

import platform
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil
import torch
from llvmlite.binding import get_host_cpu_name

PACKAGES = ("conspec-repro", "torch", "numpy", "numba", "gymnasium", "hydra-core")
PROVENANCE_KEYS = ("command", "versions", "commit", "hardware")


def add_segment(metadata: dict[str, Any], first_update: int, command: str, on_gpu: bool) -> dict[str, Any]:
    """Return the keys to merge into `metadata` (`run.json`) for a training segment that starts at `first_update`.

    `segments` keeps only those that started earlier: any other saved no checkpoint.
    """
    only_segment = {"first_update": 1} | {key: metadata.get(key) for key in PROVENANCE_KEYS}
    earlier = [
        segment for segment in metadata.get("segments", [only_segment]) if segment["first_update"] < first_update
    ]
    provenance = {"command": command} | _read_provenance(on_gpu)
    return provenance | {"segments": [*earlier, {"first_update": first_update} | provenance]}


def _read_provenance(on_gpu: bool) -> dict[str, Any]:
    return {
        "versions": {"python": platform.python_version()} | {name: version(name) for name in PACKAGES},
        "commit": _read_commit(),
        "hardware": {
            "system": f"{platform.system()} {platform.machine()}",
            "cpu": get_host_cpu_name(),
            "cores": psutil.cpu_count(),
            "memory_gb": round(psutil.virtual_memory().total / 2**30, 1),
            "gpu": torch.cuda.get_device_name() if on_gpu else None,
        },
    }


def _read_commit() -> str | None:
    """Return the commit of this package's checkout, or None for an installed copy, even inside a repository."""
    checkout = Path(__file__).parents[3]
    if not ((checkout / ".git").exists() and shutil.which("git")):
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12"]
    return subprocess.run(command, cwd=checkout, capture_output=True, text=True).stdout.strip() or None
