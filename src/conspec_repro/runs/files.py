"""Atomic writes and size-limited reads, whose errors include the path."""

import json
import os
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile, is_zipfile

import yaml

from conspec_repro.errors import UserError

MAX_YAML_BYTES = 1_000_000
MAX_YAML_DEPTH = 20
MAX_YAML_NODES = 10_000


@contextmanager
def convert_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, RecursionError, yaml.YAMLError, BadZipFile, zlib.error) as error:
        reason = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise UserError(f"Cannot read {path}: {reason}") from error


def is_archive_intact(path: Path, verify_checksums: bool) -> bool:
    """Return whether `path` is a zip archive and, with `verify_checksums`, whether every member matches its CRC."""
    if not verify_checksums:
        return is_zipfile(path)
    try:
        with ZipFile(path) as archive:
            return archive.testzip() is None
    except (OSError, EOFError, ValueError, RuntimeError, BadZipFile, zlib.error):
        return False


def read_json(path: Path) -> Any:
    with convert_read_errors(path):
        return json.loads(path.read_bytes())


def read_yaml(path: Path, limit_factor: int = 1) -> Any:
    """Parse a YAML file. A repeated key, or a size past `limit_factor` times the limits, raises `UserError`."""
    with convert_read_errors(path), path.open("rb") as file:
        content = file.read(limit_factor * MAX_YAML_BYTES + 1)
        _check_yaml_size(content, limit_factor)
        return yaml.load(content, _UniqueKeyLoader)


def _check_yaml_size(content: bytes, limit_factor: int) -> None:
    """Count from the parser's events, since loading recurses and aliases expand exponentially."""
    max_bytes = limit_factor * MAX_YAML_BYTES
    max_depth = limit_factor * MAX_YAML_DEPTH
    max_nodes = limit_factor * MAX_YAML_NODES
    if len(content) > max_bytes:
        raise ValueError(f"it is larger than the limit of {max_bytes:,} bytes")
    node_count = 0
    open_collections: list[tuple[str | None, int]] = []  # (anchor, node count at its start)
    anchor_sizes: dict[str | None, int] = {}
    for event in yaml.parse(content, yaml.CSafeLoader):
        if isinstance(event, yaml.ScalarEvent):
            node_count += 1
        elif isinstance(event, yaml.AliasEvent):
            node_count += anchor_sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, node_count))
            anchor_sizes[event.anchor] = max_nodes  # a recursive alias expands infinitely
            node_count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, first_count = open_collections.pop()
            anchor_sizes[anchor] = node_count - first_count
        if len(open_collections) > max_depth:
            raise ValueError(f"it is nested deeper than the limit of {max_depth} levels")
        if node_count > max_nodes:
            raise ValueError(f"with its aliases expanded, it has more than the limit of {max_nodes:,} values")


class _UniqueKeyLoader(yaml.CSafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        if repeated := [key for key, count in keys.items() if count > 1]:
            raise ValueError(f"{repeated[0]} is given twice, in the mapping at line {node.start_mark.line + 1}")
        return super().construct_mapping(node, deep)


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, f"{json.dumps(value, indent=2, ensure_ascii=False)}\n".encode())


@contextmanager
def convert_write_errors(path: Path) -> Iterator[None]:
    """Re-raise an `OSError` as a `UserError` that includes `path`, which "No space left on device" does not."""
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from error


def write_atomically(path: Path, content: bytes) -> None:
    temporary_path = path.with_name(f".{path.name}.partial")
    with convert_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with temporary_path.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
