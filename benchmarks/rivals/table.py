"""Every contest, gathered from the modules beside this one."""

import importlib
import pkgutil
from pathlib import Path

from benchmarks.rivals.contest import Contest


def contests() -> list[Contest]:
    names = [found.name for found in pkgutil.iter_modules([str(Path(__file__).parent)])]
    names = [name for name in names if not name.startswith(("_", "test_"))]
    modules = [importlib.import_module(f"{__package__}.{name}") for name in names]
    return [contest for module in modules for contest in getattr(module, "CONTESTS", [])]
