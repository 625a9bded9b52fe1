"""Several images or volumes, each with its mask and its labels, opened one at a time."""

import copy
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from fastgabor.dense.labels import masked
from fastgabor.images.opening import arrays_in, list_rasters
from fastgabor.images.raster import Raster, open_listed, wants_bands
from fastgabor.io.arrays import PLAIN, Layout, is_array
from fastgabor.io.errors import naming
from fastgabor.io.inputs import Column, Images, Inputs
from fastgabor.io.items import Item, is_path, is_sequential
from fastgabor.io.masks import is_shared, pair_masks, set_apart


class RasterInputs:
    """The images that a user gave, listed but not read.

    `mask` and `labels` are each one for all images or one for each, paired as `extract` pairs
    masks. Files that are given as either are not images. With `skip_missing`, an image that has
    none of its name fails only when it is opened, or when its labels are.
    """

    def __init__(
        self,
        images: Images,
        channel_axis: int | None = None,
        color: object = False,
        volume: bool = False,
        mask: Images | None = None,
        labels: Images | None = None,
        skip_missing: bool = False,
    ) -> None:
        self.channel_axis, self.bands, self.volume = channel_axis, wants_bands(color), volume
        self._reading = threading.Lock()
        inputs = list_rasters(images, Layout(channel_axis, self.bands), volume)
        self.items, self.names, self.single = inputs.images, inputs.names(), inputs.single
        self.masks: Column = None
        self.labels: Column = None
        masks, regions = (None if own is None else self.set_aside(own) for own in (mask, labels))
        if masks is not None:
            self.masks = pair_masks(Inputs(self.items), mask, masks, skip_missing).masks
        if regions is not None:
            self.labels = pair_masks(Inputs(self.items), labels, regions, skip_missing).masks
        self.labels_are_shared = regions is not None and is_shared(labels, regions)

    def __len__(self) -> int:
        return len(self.names)

    def open(self, place: int, fetched: Item | None = None) -> Raster:
        """One image with its mask. `fetched` is its item, if the caller has read ahead."""
        item = self._ready(self.items[place]) if fetched is None else fetched
        raster = open_listed(item, self.names[place], self.channel_axis, self.bands, self.volume)
        with naming(self.names[place]):
            return raster if self.masks is None else masked(raster, self._ready(self.masks[place]))

    def labelled(self, places: Sequence[int], labels: Sequence[Item]) -> Self:
        """Only the images at `places`, each with one of `labels`."""
        part = copy.copy(self)
        part._keep(places)
        part.labels, part.labels_are_shared = list(labels), False
        return part

    def set_aside(self, given: Images) -> Inputs:
        """List masks or labels. Any file that is among them stops being one of the images."""
        # One image's array of labels may be a volume, although nobody has said so.
        whole = len(self) == 1 and (self.single or is_path(self.items[0]))
        found = list_rasters(given, PLAIN, self.volume or whole or not _may_be_stack(given), True)
        if is_path(given) and Path(given).is_dir() and found.names() == self.names:
            found = Inputs(arrays_in(os.fspath(given)) or found.images)
        others, found = set_apart(Inputs(self.items), given, found)
        if len(others) < len(self):
            kept = set(others.names())
            self._keep([place for place, name in enumerate(self.names) if name in kept])
        return found

    def _keep(self, places: Sequence[int]) -> None:
        self.items = [self.items[at] for at in places]
        self.names = [self.names[at] for at in places]
        self.masks = None if self.masks is None else [self.masks[at] for at in places]

    def _ready(self, item: Item) -> Item:
        if not is_sequential(item):
            return item
        with self._reading:
            return item.fetch()


def _may_be_stack(given: Images) -> bool:
    """Whether it may hold the labels of many images. In a folder, each file is one image's."""
    return is_array(given) or not is_path(given) or Path(given).suffix.lower() in (".npy", ".zarr")
