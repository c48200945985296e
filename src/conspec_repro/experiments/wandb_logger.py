"""`logger=wandb`: uploads a run's checkpointed metrics. A wandb failure does not affect the run directory."""

import logging
import math
import os
import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from conspec_repro.training.settings import RunSettings

# Defaults while a logger is open. wandb's output would overwrite the progress display.
WANDB_VARIABLES = {"WANDB_ERROR_REPORTING": "false", "WANDB_SILENT": "true"}


def is_logged(settings: RunSettings) -> bool:
    """Return whether the logger of `settings` has received every checkpointed update."""
    mode = os.environ.get("WANDB_MODE")
    if settings.logger == "local" or mode == "disabled":
        return True
    metadata = settings.directory.read_metadata()
    is_delivered = mode == "offline" or metadata.get("wandb_online", False)
    return is_delivered and metadata.get("wandb_updates") == metadata.get("saved_updates")


class WandbLogger(AbstractContextManager):
    def __init__(self, settings: RunSettings) -> None:
        self.settings = settings
        self.directory = settings.directory
        self.run: Any = None
        self.sent_count = 0
        self.has_failed = False

    def send_rows(self) -> None:
        """Send the new rows up to the latest checkpoint. A resumed run may recompute later rows.

        The caller must hold the run directory's lock.
        """
        if self.has_failed:
            return
        with self._suppress_errors():
            if self.run is None:
                self._start_run()
            saved_count = self.directory.read_metadata()["saved_updates"]
            for row in self.directory.read_metrics()[self.sent_count : saved_count].to_dict("records"):
                self.sent_count += 1
                self.run.log(
                    {name: value for name, value in row.items() if not math.isnan(value)}, step=self.sent_count
                )
            if not self.run.disabled:
                self.directory.update_metadata(wandb_id=self.run.id, wandb_updates=self.sent_count, wandb_online=False)

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if not error_type:
            with self.directory.lock():
                self.send_rows()
        if self.run is None:
            return
        is_online = not (self.run.offline or self.run.disabled)
        with self._suppress_errors():
            if not (error_type or self.has_failed):
                self._send_prototypes()
            self.run.finish(exit_code=int(error_type is not None))
        if is_online and not (error_type or self.has_failed):  # only `finish` confirms the upload
            with self.directory.lock():
                self.directory.update_metadata(wandb_online=True)

    def _start_run(self) -> None:
        import wandb

        metadata = self.directory.read_metadata()
        run_hash = self.directory.path.name.rpartition("-")[2]
        try:
            self.run = self._open_run(metadata.get("wandb_id", run_hash))
        except wandb.errors.CommError:  # the server never again accepts the id of a deleted run
            self.run = self._open_run(f"{run_hash}-{secrets.token_hex(4)}")
        # A server reports the next step that it accepts. Offline, only `run.json` has the count.
        self.sent_count = metadata.get("wandb_updates", 0) if self.run.offline else max(self.run.step - 1, 0)

    def _open_run(self, run_id: str) -> Any:
        import wandb

        return wandb.init(
            project=os.environ.get("WANDB_PROJECT", "conspec-repro"),
            id=run_id,
            name=self.directory.path.name,
            group=self.settings.group,
            config=self.settings.model_dump(mode="json", exclude={"out"}),
            dir=self.directory.path,
            resume=None if os.environ.get("WANDB_MODE") == "offline" else "allow",
            reinit="create_new",  # a worker runs one job after another
            settings=wandb.Settings(console="off"),
        )

    def _send_prototypes(self) -> None:
        import wandb

        from conspec_repro.experiments.inspection import save_prototypes  # imports torch

        if image_path := save_prototypes(self.directory, self.directory.checkpoint_path):
            self.run.log({"prototypes": wandb.Image(str(image_path))}, step=self.sent_count)

    @contextmanager
    def _suppress_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.has_failed = True
            logging.getLogger(__name__).warning(
                "wandb failed, and %s logs only locally: %s", self.directory.path.name, error
            )
