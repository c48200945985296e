"""Files on which a run depends. They are identified by content, so editing one changes the run's hash."""

import hashlib
from pathlib import Path

from conspec_repro.errors import UserError
from conspec_repro.runs.files import convert_read_errors
from conspec_repro.runs.sources import compute_source_digest
from conspec_repro.schema import Reference


def create_file_reference(path: Path) -> Reference:
    with convert_read_errors(path), path.open("rb") as file:
        return Reference(name=f"{path.name}@{hashlib.file_digest(file, 'sha256').hexdigest()[:12]}", location=path)


def create_source_reference(path: Path) -> Reference:
    """Like `create_file_reference` for a Python file, ignoring its comments and layout."""
    with convert_read_errors(path):
        return Reference(name=f"{path.name}@{compute_source_digest(path.read_bytes(), path)[:12]}", location=path)


def check_unchanged(reference: Reference, actual: Reference) -> None:
    if actual != reference:
        raise UserError(f"{reference.location} has changed: expected {reference.name}, found {actual.name}.")
