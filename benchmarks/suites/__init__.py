"""One module for each suite. A module here that defines `SUITE` is run and reported with no other change."""

import importlib
import pkgutil

from benchmarks.spec import Suite


def load(name: str) -> Suite:
    return importlib.import_module(f"{__name__}.{name}").SUITE


def load_all() -> dict[str, Suite]:
    suites = {module.name: load(module.name) for module in pkgutil.iter_modules(__path__)}
    return dict(sorted(suites.items(), key=lambda item: item[1].rank))
