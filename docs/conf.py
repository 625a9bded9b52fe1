"""The manual as a site: `python -m sphinx -W docs docs/_build`. It needs no network."""

import inspect
import re
import tomllib
from pathlib import Path
from typing import Any

from sphinx_gallery.sorting import ExplicitOrder

project = "fastgabor"
pyproject = Path(__file__).parents[1] / "pyproject.toml"  # An installed version may be stale.
release = tomllib.loads(pyproject.read_text("utf-8"))["project"]["version"]
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autosummary", "sphinx_gallery.gen_gallery"]
exclude_patterns = ["_build", "_templates", "examples"]
templates_path = ["_templates"]

default_role = "py:obj"  # A public name in backticks becomes a link, and anything else code.
autodoc_typehints = "none"  # The docstrings say what each parameter takes, with its units.
numpydoc_show_class_members = False
myst_heading_anchors = 4
smartquotes = False  # It would turn --option into a dash.

sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "gallery",
    "filename_pattern": ".",
    "within_subsection_order": ExplicitOrder(
        ["textures.py", "scribbles.py", "cells.py", "ridges.py", "composite.py", "flaws.py", "*"]
    ),
    "abort_on_example_error": True,
    "thumbnail_size": (560, 240),
    "download_all_examples": False,
    "min_reported_time": 1000,
    "show_signature": False,
    "write_computation_times": False,
}

html_theme = "furo"
html_title = f"{project} {release}"
html_copy_source = html_show_copyright = False
html_static_path = ["site.css"]
html_css_files = ["site.css"]


def link_to_pages(app: Any, name: str, source: list[str]) -> None:
    """The pages link to files and examples, which the site holds under other names."""
    for file, page in (("README", "index"), ("CHANGELOG", "changes")):
        source[0] = re.sub(rf"\]\((\.\./)?{file}\.md", f"]({page}.md", source[0])
    source[0] = re.sub(r"\]\(examples/(\w+)\.py", r"](gallery/\1.rst", source[0])


def skip_inherited(app: Any, what: str, name: str, member: Any, skip: bool, _: Any) -> bool:
    """Leave out what is documented elsewhere, and the hooks that only the commands use."""
    module = getattr(inspect.unwrap(member), "__module__", None) or ""
    field = type(member).__name__ == "_tuplegetter"  # The class's docstring describes it.
    hook = name == "make_features" or name.endswith(("_request", "_with"))
    return skip or field or hook or module.startswith("sklearn")


def setup(app: Any) -> None:
    app.connect("source-read", link_to_pages)
    app.connect("include-read", lambda app, _, name, source: link_to_pages(app, name, source))
    app.connect("autodoc-skip-member", skip_inherited)
