"""`logger=tensorboard`, checked with TensorBoard's own reader."""

import shutil

import pytest

from conspec_repro import train
from helpers import compose_tiny_run

event_file_loader = pytest.importorskip("tensorboard.backend.event_processing.event_file_loader")


def train_logged_run(*overrides):
    settings = compose_tiny_run("credit=none", "logger=tensorboard", "keep_every=2", *overrides)
    train(settings)
    return settings.directory


def assert_events_match_metrics(directory, update_count):
    header, *events = event_file_loader.LegacyEventFileLoader(str(directory.events_path)).Load()
    assert header.file_version == "brain.Event:2"
    assert len(events) == update_count
    for event, (_, row) in zip(events, directory.read_metrics().iterrows(), strict=True):
        logged = {value.tag: value.simple_value for value in event.summary.value} | {"env_steps": event.step}
        assert logged == pytest.approx(row.dropna().to_dict(), rel=1e-6)


def test_extended_run_logs_each_update_once_after_an_interrupted_write():
    directory = train_logged_run("updates=2")
    with directory.events_path.open("ab") as file:
        file.write(b"partial record")
    assert_events_match_metrics(train_logged_run("updates=5"), 5)


def test_rows_after_the_checkpoint_of_an_interrupted_run_are_logged_once():
    def interrupt(metrics):
        if metrics["update"] == 4:
            raise KeyboardInterrupt

    train_logged_run("updates=2")
    with pytest.raises(KeyboardInterrupt):
        train(compose_tiny_run("credit=none", "logger=tensorboard", "keep_every=2", "updates=5"), [interrupt])
    assert_events_match_metrics(train_logged_run("updates=5"), 5)


def test_finished_run_is_logged_in_full_and_again_after_its_events_are_deleted():
    directory = train_logged_run("updates=3", "logger=local")
    assert not directory.events_path.exists()
    for _ in range(2):
        assert_events_match_metrics(train_logged_run("updates=3"), 3)
        directory.events_path.unlink()


def test_reverting_to_a_kept_checkpoint_removes_later_events():
    directory = train_logged_run("updates=4")
    shutil.copy(directory.get_kept_checkpoint_path(2), directory.checkpoint_path)
    assert_events_match_metrics(train_logged_run("updates=5"), 5)
