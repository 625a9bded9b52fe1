"""Imports point one way: between packages as in docs/design.md, and never in a circle."""

import ast
import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in ("fastgabor", "artmap_nb")
    for path in (ROOT / package).rglob("*.py")
}


def imported_by(module):
    """The project's modules that one imports anywhere, even in a function or only for types."""
    found = set()
    for node in ast.walk(ast.parse(MODULES[module].read_bytes())):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {name if name in MODULES else node.module for name in names}
    return found & MODULES.keys()


def test_packages_import_only_those_above_them():
    design = (ROOT / "docs/design.md").read_text("utf-8")
    order = re.findall(r"^\| `(fastgabor\.\w+)`", design, re.MULTILINE)
    assert set(order) == {
        f"fastgabor.{p.parent.name}" for p in ROOT.glob("fastgabor/*/__init__.py")
    }
    ranks = {package: rank for rank, package in enumerate(order)}

    def rank(module):
        return -1 if module.startswith("artmap_nb") else ranks.get(".".join(module.split(".")[:2]))

    for module in MODULES:
        # Any estimator may ask `storage.upgrade` to migrate an old pickle.
        for other in imported_by(module) - {"fastgabor.storage.upgrade"}:
            if rank(module) is not None and rank(other) is not None:
                assert rank(other) <= rank(module), f"{module} imports {other}"


def test_no_modules_import_each_other_in_a_circle():
    graphlib.TopologicalSorter({module: imported_by(module) for module in MODULES}).prepare()
