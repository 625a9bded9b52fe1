"""What is done to each image: from a caller's options to a `Filler`, and from that to a record."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastgabor.batch.inputs import expand, is_list
from fastgabor.features.base import Features
from fastgabor.features.filler import Filler, OnError
from fastgabor.features.kinds import make_features
from fastgabor.filters.bank import GaborBank
from fastgabor.images.errors import ImageError
from fastgabor.images.items import Snapshot, is_path, name_of, read_pixels
from fastgabor.images.masks import check_mask_count, paired_by_name
from fastgabor.images.sources import Images, each_item, is_single


def make_filler(
    options: dict[str, Any], pca: Any, mask: Images | None, on_error: OnError, n_jobs: int | None
) -> Filler:
    """Check the options."""
    features, projection = (make_features(**options), None) if pca is None else _with(pca, options)
    features.check_mask(mask)
    return Filler(features=features, transform=projection, on_error=on_error, n_jobs=n_jobs)


def shared_mask(mask: Images) -> Snapshot | None:
    """The mask, decoded, if it is one for all images."""
    if not is_single(mask) or len(items := list(each_item(mask, expand))) != 1:
        return None
    try:
        return Snapshot(name_of(items[0], 0), np.array(read_pixels(items[0], raw=True), order="C"))
    except ImageError as error:
        raise type(error)(f"the mask ({name_of(items[0], 0)}): {error}") from error


def in_order(mask: Images, masks: Sequence[Any], images: Sequence[Any]) -> Sequence[Any]:
    """The `masks` that `mask` stands for, one for each image. A list keeps its own order."""
    check_mask_count(len(masks), len(images))
    return paired_by_name(masks, images) if is_path(mask) and not is_list(mask) else masks


def row_length(filler: Filler) -> int:
    return getattr(filler.transform, "count", filler.features.count)


def described(filler: Filler) -> dict[str, Any]:
    """The settings as plain values, for an output's record."""
    settings = {
        name: _described_bank(value) if name == "bank" else np.asarray(value).tolist()
        for name, value in filler.features.options().items()
    }
    projection: Any = filler.transform
    return settings | {"pca": projection and projection.described()}


def _described_bank(bank: GaborBank) -> dict[str, Any]:
    # Rounded, because exp and cos differ in the last bit between the machines that share a job.
    digest = hashlib.sha256()
    for kernel in bank.kernels:
        scale = abs(kernel).max() or 1
        digest.update(f"{kernel.shape} {scale:.7g}".encode())
        digest.update(np.rint(kernel.view(float) * (1e7 / scale)).astype("<i4").data)
    known = {
        name: [float(f"{value:.10g}") for value in bank.parameters[name]]
        for name in bank.parameters.dtype.names or ()
        if not np.isnan(bank.parameters[name]).any()
    }
    return {"filters": len(bank), "complex": bank.is_complex, "sha256": digest.hexdigest(), **known}


def _with(pca: Any, options: dict[str, Any]) -> tuple[Features, Any]:
    """A projection and its features: those that it was fitted on, if it knows them."""
    from fastgabor.batch.projection import Projection  # Other jobs do without scikit-learn.

    projection = Projection(pca)
    features = projection.features or make_features(**options)
    fitted = features.options()
    for name, value in options.items() if projection.features else ():
        if value is not None and value is not False and value != fitted.get(name):
            raise ValueError(f"pca was fitted with {name}={fitted.get(name)!r}, not {value!r}")
    if (length := len(projection.mean)) != features.count:
        raise ValueError(
            f"pca was fitted on {length:,} features, but these settings give {features.count:,}"
        )
    return features, projection
