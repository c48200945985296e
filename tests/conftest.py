import gc

import hypothesis
import pytest
import torch

hypothesis.settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def _isolate_trust_records(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True)
def _reset_torch():
    torch.set_num_threads(1)
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _isolate_working_directory(tmp_path, monkeypatch):
    """Make `runs` and every other relative path resolve under `tmp_path`."""
    monkeypatch.chdir(tmp_path)


def pytest_sessionfinish():
    gc.unfreeze()  # `cli.main` freezes the collector, and Triton reports frozen objects as leaks at exit
