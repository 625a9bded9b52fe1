"""The feature options, declared once.

Functions, estimators, their docstrings and the command line all follow from `FeatureOptions`.
An option applies to the kinds that have a field of its name. Nothing here is slow to import.
"""

from __future__ import annotations

import dataclasses
import inspect
import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeVar

if TYPE_CHECKING:
    from fastgabor.filters.bank import GaborBank

Documented = TypeVar("Documented")


def side_or_shape(text: str) -> int | tuple[int, ...]:
    """A side or a shape, as it is typed."""
    return tuple(map(int, text.split("x"))) if "x" in text else int(text)


def _option(default: Any, doc: str, flags: dict[str, dict[str, Any]] | None = None) -> Any:
    """`flags` has the keywords of argparse's `add_argument`, for each flag."""
    return dataclasses.field(default=default, metadata={"doc": doc, "flags": flags or {}})


def _sets(value: Any, text: str) -> dict[str, Any]:
    return {"action": "store_const", "const": value, "help": text}


def _takes(parse: Any, metavar: str, text: str) -> dict[str, Any]:
    return {"type": parse, "metavar": metavar, "help": text}


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class ReadingOptions:
    """How images are read. The defaults are the class's too, so older pickles have them."""

    channel_axis: int | None = _option(
        None,
        "The axis of the channels in each array given: 1 for a stack of (n, C, H, W), 0 for "
        "images of (C, H, W), or -3 for both. With other than 1 or 3 channels, it implies "
        '`color="bands"`.',
        {"--channel-axis": _takes(int, "N", "the axis of the channels in .npy inputs")},
    )
    alpha: bool = _option(
        False,
        "Take a fourth channel for an alpha, even if it is not mostly opaque or clear.",
        {"--alpha": _sets(True, "take a doubtful fourth channel for an alpha")},
    )
    draft: bool = _option(
        False,
        "Decode large JPEGs at a reduced size. It is faster, and moves a row by about 0.2 to 0.7 % "
        "of its length. Single features of energy and c1 can move by 6 % of the row's largest.",
        {"--draft": _sets(True, "decode large JPEGs at a reduced size")},
    )


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class _KindOptions:
    kind: str = _option(
        "linear",
        '"linear": responses resized to a grid. "energy": contrast-normalised magnitudes pooled to '
        'a grid. "edges": Draper\'s magnitudes. "c1": Serre\'s C1. "texture": the mean and '
        "deviation of each magnitude.",
        {
            "--kind": {
                "choices": ("linear", "energy", "edges", "c1", "texture"),
                "help": "default: linear",
            }
        },
    )
    bank: GaborBank | None = _option(None, "The filters. Each kind has its own default.")  # noqa: RUF009
    size: int | tuple[int, int] | None = _option(
        None,
        "The longest side that images are resized to, or an exact (height, width). The default is "
        "150; for edges 32; for texture no resizing. Edges and c1 stretch images to a square.",
        {"--size": _takes(side_or_shape, "N|HxW", "longest side, or shape, to resize images to")},
    )
    grid: int | tuple[int, int] | None = _option(
        None,
        "The side or (rows, columns) of each map: 30 for linear features, 10 for energy.",
        {"--grid": _takes(side_or_shape, "N|HxW", "side or shape of each map (linear, energy)")},
    )
    color: bool | Literal["bands"] = _option(
        False,
        'True adds the features of the red-green and yellow-blue channels. "bands" takes each '
        "channel as an image of its own, band after band.",
        {
            "--color": _sets(True, "add the two opponent colour channels"),
            "--bands --color=bands": _sets("bands", "take each channel by itself"),
        },
    )
    levels: int | None = _option(
        None,
        "For edges: the levels of the pyramid, each half as large as the last. The default is 1.",
        {"--levels": _takes(int, "N", "levels of the pyramid (edges)")},
    )
    rotation_invariant: bool = _option(
        False,
        "For texture: replace the orientations by the magnitudes of their Fourier harmonics.",
        {"--rotation-invariant": _sets(True, "ignore the image's rotation (texture)")},
    )
    contrast: bool = _option(
        True,
        "For texture: False leaves out the contrast step, so features keep the image's own units.",
        {"--no-contrast": _sets(False, "keep the image's own units (texture)")},
    )
    engine: Literal["auto", "fused", "fft"] | None = _option(
        None,
        'For linear features: "fused" or "fft". By default, the faster for each image\'s shape.',
        {"--engine": {"choices": ("auto", "fused", "fft"), "help": "default: the faster (linear)"}},
    )


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class FeatureOptions(ReadingOptions, _KindOptions):
    """All of them. An estimator that inherits these has them as parameters."""


OPTIONS = {field.name: field for field in dataclasses.fields(FeatureOptions)}
READING_OPTIONS = tuple(field.name for field in dataclasses.fields(ReadingOptions))


def given_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that ask for something. None asks for the default, and so does False where that is."""
    return {
        name: value
        for name, value in options.items()
        if value is not None and value is not (getattr(FeatureOptions, name, None) is True)
    }


def documents_options(target: Documented) -> Documented:
    """Put the options in place of `{options}` in a docstring, and of `**options` in a signature."""
    entries = (
        f"{name}\n{textwrap.indent(field.metadata['doc'], '    ')}"
        for name, field in OPTIONS.items()
    )
    target.__doc__ = inspect.cleandoc(target.__doc__ or "").replace("{options}", "\n".join(entries))
    if inspect.isfunction(target):
        signature = inspect.signature(target)
        first, *others, _ = signature.parameters.values()
        options = inspect.signature(FeatureOptions).parameters.values()
        target.__signature__ = signature.replace(parameters=[first, *options, *others])  # type: ignore[attr-defined]
    return target
