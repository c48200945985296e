"""The control condition: the backbone learns from the environment's rewards alone."""

from typing import Literal

from conspec_repro.components import CreditSettings


class NoCreditSettings(CreditSettings):
    name: Literal["none"]
