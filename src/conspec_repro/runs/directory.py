"""One run's directory: its paths, metadata and lock."""

import errno
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from conspec_repro.errors import UserError
from conspec_repro.runs.budget import BUDGET_KEYS, Budget
from conspec_repro.runs.files import convert_write_errors, read_json, read_yaml, write_atomically, write_json
from conspec_repro.runs.metrics import RECOVERY_HINT, read_env_steps, read_metrics
from conspec_repro.runs.solved import find_solved_update

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1

# These do not affect a run's results, so they are excluded from its hash.
OPERATIONAL_SETTINGS = {*BUDGET_KEYS, "stop_when_solved", "out", "device", "threads", "logger", "trust_code"}
CONFIG_TYPES = {"env": dict, "backbone": dict, "credit": dict, "preset": str, "seed": int}
METADATA_TYPES = {"status": str, "command": str, "results_versions": dict}


def check_format(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise UserError(f"{path} has format {version}, which needs a newer conspec-repro.")


@dataclass(frozen=True)
class RunDirectory:
    path: Path

    @classmethod
    def open_existing(cls, path: Path) -> "RunDirectory":
        if not (path / "run.json").is_file():
            runs = sorted(metadata_path.parent for metadata_path in path.glob("*/run.json"))
            raise UserError(f"{path} is not a run directory." + (f" Did you mean {runs[0]}?" if runs else ""))
        return cls(path)

    @property
    def metrics_path(self) -> Path:
        return self.path / "metrics.csv"

    @property
    def checkpoint_path(self) -> Path:
        return self.path / "checkpoint.pt"

    @property
    def error_log_path(self) -> Path:
        return self.path / "error.log"

    @property
    def events_path(self) -> Path:
        return self.path / "events.out.tfevents.conspec"

    @property
    def code_path(self) -> Path:
        return self.path / "code"

    def get_kept_checkpoint_path(self, update: int) -> Path:
        return self.path / f"checkpoint-{update:08d}.pt"

    def find_kept_checkpoints(self) -> dict[int, Path]:
        """Return the paths of the `keep_every` checkpoints by update, in ascending order."""
        paths = sorted(self.path.glob(f"checkpoint-{'[0-9]' * 8}.pt"))
        return {int(path.stem.partition("-")[2]): path for path in paths}

    def read_config(self) -> dict[str, Any]:
        path = self.path / "config.yaml"
        config = read_yaml(path, limit_factor=5)  # it may combine several files and overrides
        _check_keys(config, CONFIG_TYPES, path)
        return config

    def read_metadata(self) -> dict[str, Any]:
        """Return the content of `run.json`, or an empty dict if the run has not started."""
        path = self.path / "run.json"
        if not path.exists():
            return {}
        metadata = read_json(path)
        _check_keys(metadata, {"format": int}, path)
        check_format(metadata["format"], self.path)
        _check_keys({"saved_updates": 0} | metadata, METADATA_TYPES | {"saved_updates": int}, path)
        return metadata

    def read_metrics(self, columns: Collection[str] | None = None) -> "pd.DataFrame":
        return read_metrics(self.metrics_path, columns, self.read_metadata().get("saved_updates", 0))

    def read_saved_counts(self) -> tuple[int, int]:
        """Return the numbers of updates and of environment steps in the checkpoint."""
        update = self.read_metadata().get("saved_updates", 0)
        return update, read_env_steps(self.metrics_path, update) if update else 0

    def is_complete(self, budget: Budget) -> bool:
        """Return whether the checkpoint has reached `budget`, or, with its `stop_when_solved`, the solved update."""
        update, env_steps = self.read_saved_counts()
        if not update or budget.is_reached(update, env_steps):
            return update > 0
        return budget.stop_when_solved and find_solved_update(self.read_metrics(["success"])["success"]) <= update

    def check_resumable(self) -> None:
        """Raise `UserError` if training would overwrite rows that a deleted checkpoint once covered."""
        if self.checkpoint_path.exists():
            return
        metadata = self.read_metadata()
        saved_count = metadata.get("saved_updates", 0) if metadata else len(self.read_metrics(["update"]))
        if saved_count:
            kept_paths = list(self.find_kept_checkpoints().values())
            alternative = f" To resume from {kept_paths[-1].name}, copy it to checkpoint.pt." if kept_paths else ""
            raise UserError(
                f"{self.checkpoint_path} is missing, so the run cannot continue from update {saved_count}. "
                f"{RECOVERY_HINT}{alternative}"
            )

    def write_config(self, config: dict[str, Any]) -> None:
        write_atomically(self.path / "config.yaml", yaml.safe_dump(config, sort_keys=False).encode())

    def update_metadata(self, **changes: Any) -> None:
        write_json(self.path / "run.json", {"format": FORMAT_VERSION} | self.read_metadata() | changes)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Create the directory and lock it exclusively. The operating system releases the lock if the process dies."""
        import filelock  # imports asyncio

        with convert_write_errors(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                # The fallback is a marker file, which would outlive a killed process on another host.
                acquired_lock = filelock.FileLock(self.path / ".lock", fallback_to_soft=False).acquire(blocking=False)
            except filelock.Timeout:
                raise UserError(f"Another process is training {self.path}.") from None
            except OSError as error:
                if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                    raise
                raise UserError(
                    f"Cannot lock {self.path}: its file system does not support flock. Set out to one that does."
                ) from error
        with acquired_lock:
            yield


def _check_keys(content: Any, expected_types: dict[str, type], path: Path) -> None:
    for key, expected_type in expected_types.items():
        if not (isinstance(content, dict) and isinstance(content.get(key), expected_type)):
            raise UserError(f"{path} is damaged, or is not from a conspec run: {key} is missing or invalid.")
