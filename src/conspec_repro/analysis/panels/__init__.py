"""One module per panel kind. Every `Panel` subclass in this package is registered under its `kind`."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
