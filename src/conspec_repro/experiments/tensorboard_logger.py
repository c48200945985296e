"""`logger=tensorboard`: writes a run's checkpointed metrics as a TensorBoard event file."""

import math
import os
import time
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, BinaryIO

from conspec_repro.runs.directory import RunDirectory
from conspec_repro.runs.files import convert_write_errors

if TYPE_CHECKING:
    import pandas as pd


def has_all_events(directory: RunDirectory) -> bool:
    """Return whether the event file of `directory` has every checkpointed update."""
    return _find_logged_prefix(directory)[0] == directory.read_metadata().get("saved_updates")


class TensorBoardLogger(AbstractContextManager):
    """Appends to one event file. `run.json` records its valid size, so an interrupted write is repeated."""

    def __init__(self, directory: RunDirectory) -> None:
        self.directory = directory

    def send_rows(self) -> None:
        """Write the new rows up to the latest checkpoint. The caller must hold the run directory's lock."""
        logged_count, byte_count = _find_logged_prefix(self.directory)
        saved_count = self.directory.read_metadata()["saved_updates"]
        if logged_count == saved_count:
            return
        rows = self.directory.read_metrics()[logged_count:saved_count]
        with convert_write_errors(self.directory.events_path), self.directory.events_path.open("ab") as file:
            file.truncate(byte_count)
            _write_events(file, rows, include_header=byte_count == 0)
            file.flush()
            os.fsync(file.fileno())
            self.directory.update_metadata(tensorboard_updates=saved_count, tensorboard_bytes=file.tell())

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if not error_type:  # a finished run saves no checkpoint
            with self.directory.lock():
                self.send_rows()


def _find_logged_prefix(directory: RunDirectory) -> tuple[int, int]:
    """Return the number of updates and of bytes that are valid in the event file."""
    metadata = directory.read_metadata()
    update_count = metadata.get("tensorboard_updates", 0)
    byte_count = metadata.get("tensorboard_bytes", 0)
    file_size = directory.events_path.stat().st_size if directory.events_path.exists() else 0
    return (update_count, byte_count) if update_count and file_size >= byte_count else (0, 0)


def _write_events(file: BinaryIO, rows: "pd.DataFrame", include_header: bool) -> None:
    """Write one event per row, with `env_steps` as its step."""
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter

    writer = RecordWriter(file)
    start_time = time.time() - rows["wall_s"].iloc[-1]
    if include_header:
        writer.write(Event(wall_time=start_time, file_version="brain.Event:2").SerializeToString())
    for row in rows.to_dict("records"):
        event = Event(wall_time=start_time + row["wall_s"], step=int(row.pop("env_steps")))
        for name, value in row.items():
            if not math.isnan(value):
                event.summary.value.add(tag=name, simple_value=value)
        writer.write(event.SerializeToString())
