"""Imports point one way, in the order of the table in docs/design.md."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def imported(folder):
    texts = (path.read_text("utf-8") for path in folder.rglob("*.py"))
    # Any estimator may ask `storage.upgrade` to migrate an old pickle.
    pattern = re.compile(r"^\s*(?:from|import) fastgabor\.(?!storage\.upgrade)(\w+)", re.MULTILINE)
    return {name for text in texts for name in pattern.findall(text)}


def test_imports_point_one_way():
    design = (ROOT / "docs/design.md").read_text("utf-8")
    order = re.findall(r"^\| `fastgabor\.(\w+)`", design, re.MULTILINE)
    assert set(order) == {path.parent.name for path in ROOT.glob("fastgabor/*/__init__.py")}
    for place, package in enumerate(order):
        assert imported(ROOT / "fastgabor" / package) <= set(order[: place + 1]), package
    assert not imported(ROOT / "artmap_nb")
