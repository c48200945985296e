"""Errors raised by environments and their external simulators."""


class SimulatorError(RuntimeError):
    """An external simulator failed. The message is shown to the user without a traceback."""


class UnsupportedError(ValueError):
    """The agents do not support an observation space or an action space."""


class InvalidOutputError(ValueError):
    """An environment's `reset` or `step` returned a value that violates the Gymnasium API or is not finite."""
