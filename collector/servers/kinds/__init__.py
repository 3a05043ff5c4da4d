"""One module for each server kind. The module's name is the kind's name, and its `PROFILE` describes the kind."""

import pkgutil

NAMES = tuple(module.name for module in pkgutil.iter_modules(__path__))
