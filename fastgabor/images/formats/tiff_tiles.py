"""A page of a TIFF as a Zarr array, so that only the tiles that are wanted are decoded."""

from typing import Any

import zarr
from tifffile import TiffPage
from zarr.storage import WrapperStore


class _WholeTiles(WrapperStore):
    """Zarr 3.5 asks for just some bytes of a tile, which tifffile's store refuses."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        tile = await super().get(key, prototype)
        return tile[byte_range.start : byte_range.end] if byte_range and tile is not None else tile


def page_as_array(page: TiffPage) -> Any:
    return zarr.open(_WholeTiles(page.aszarr(maxworkers=1)), mode="r")
