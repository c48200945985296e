"""Isolation of Hydra's global state from a Hydra application that calls this package."""

from collections.abc import Iterator
from contextlib import contextmanager

from hydra.core.singleton import Singleton

# The singletons that composing and launching modify. The config store and the plugins are shared.
PRIVATE_SINGLETONS = ("GlobalHydra", "HydraConfig", "JobRuntime")


@contextmanager
def isolate_hydra() -> Iterator[None]:
    """Run the block with uninitialised Hydra singletons, and restore the caller's afterwards."""
    instances = Singleton._instances  # `get_state` shares the objects that the block would modify
    saved_instances = {cls: instances.pop(cls) for cls in list(instances) if cls.__name__ in PRIVATE_SINGLETONS}
    try:
        yield
    finally:
        for cls in [cls for cls in Singleton._instances if cls.__name__ in PRIVATE_SINGLETONS]:
            del Singleton._instances[cls]
        Singleton._instances.update(saved_instances)
