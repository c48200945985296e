"""`code/` in a run directory: a copy of the user's modules and small data files, and a manifest of their digests."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from conspec_repro.errors import UserError
from conspec_repro.runs.files import convert_read_errors, read_json, write_atomically, write_json
from conspec_repro.runs.imports import UserModule
from conspec_repro.runs.sources import DataFile, Sources

MANIFEST_NAME = "manifest.json"
MAX_COPIED_DATA_BYTES = 1_000_000  # per file


def write_snapshot(directory: Path, sources_by_group: Mapping[str, Sources]) -> dict[str, Any]:
    """Copy each config group's sources into `directory`, and return the manifest."""
    manifest: dict[str, Any] = {}
    for group, sources in sources_by_group.items():
        manifest[group] = {"modules": {}, "data_files": {}, "versions": sources.versions}
        for name, module in sources.modules.items():
            write_atomically(directory / group / module.relative_path, module.content)
            manifest[group]["modules"][name] = {
                "path": str(module.path),
                "copy": module.relative_path.as_posix(),
                "sha256": hashlib.sha256(module.content).hexdigest(),
                "digest": module.digest,
            }
        for name, file in sources.data_files.items():
            manifest[group]["data_files"][name] = {"path": str(file.path), "digest": file.digest}
            copy_path = directory / group / (file.relative_path or Path("data", file.digest[:12], file.path.name))
            is_inside = Path(os.path.normpath(copy_path)).is_relative_to(directory)
            if is_inside and file.path.is_file() and file.path.stat().st_size <= MAX_COPIED_DATA_BYTES:
                write_atomically(copy_path, file.path.read_bytes())
    write_json(directory / MANIFEST_NAME, manifest)
    return manifest


def read_manifest(directory: Path) -> dict[str, Any] | None:
    """Return None for a run without a snapshot."""
    return read_json(directory / MANIFEST_NAME) if (directory / MANIFEST_NAME).exists() else None


def read_snapshot(directory: Path, manifest: Mapping[str, Any]) -> dict[str, Sources]:
    """Return each config group's sources as they were in training. A modified copy raises `UserError`."""
    sources_by_group = {}
    for group, entries in manifest.items():
        sources = sources_by_group[group] = Sources(versions=entries["versions"])
        for name, entry in entries["modules"].items():
            copy_path = directory.absolute() / group / entry["copy"]
            with convert_read_errors(copy_path):
                content = copy_path.read_bytes()
            if hashlib.sha256(content).hexdigest() != entry["sha256"]:
                raise UserError(f"{copy_path} was modified after training. Restore it from a backup.")
            # The original `__file__` lets the module find files relative to its directory.
            path = Path(entry["path"]) if Path(entry["path"]).exists() else copy_path
            sources.modules[name] = UserModule(path, Path(entry["copy"]), content, entry["digest"])
        for name, entry in entries["data_files"].items():
            sources.data_files[name] = DataFile(Path(entry["path"]), entry["digest"], None)
    return sources_by_group
