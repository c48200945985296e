"""Training one run in this process. Torch is imported only once a run is trained."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from conspec_repro.training.settings import RunSettings


def execute_run(
    settings: "RunSettings", command: str, callbacks: Sequence[Callable[[dict[str, float]], object]] = ()
) -> None:
    """Train one run in this process, with its logger. The parameters are those of `train_run`."""
    from unittest import mock

    from conspec_repro.experiments.tensorboard_logger import TensorBoardLogger
    from conspec_repro.experiments.wandb_logger import WANDB_VARIABLES, WandbLogger
    from conspec_repro.training.runner import train_run

    if settings.logger == "local":
        train_run(settings, command, callbacks)
    elif settings.logger == "tensorboard":
        with TensorBoardLogger(settings.directory) as event_logger:
            train_run(settings, command, callbacks, on_save=event_logger.send_rows)
    else:
        with mock.patch.dict(os.environ, WANDB_VARIABLES | os.environ), WandbLogger(settings) as logger:
            train_run(settings, command, callbacks, on_save=logger.send_rows)
