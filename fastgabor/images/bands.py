"""Matching the bands of two images by their names."""

import re
from collections.abc import Sequence

from fastgabor.images.decoding import opened
from fastgabor.images.formats.described import distinct_names
from fastgabor.io.errors import ImageError
from fastgabor.io.items import Item, is_encoded


def band_names_of(content: Item) -> tuple[str, ...]:
    """The names of a file's bands, if it is a TIFF that has a different name for each."""
    if not is_encoded(content):
        return ()
    with opened(content) as image:
        if image.file is None or image.page or not image.is_tiff:
            return ()
        from fastgabor.images.formats import common, tiff_metadata

        with common.captured_log(), tiff_metadata.open_tiff(image.file) as tiff:
            names = tiff_metadata.band_names_in(tiff)
    return distinct_names(names, len(names)) if len(names) > 1 else ()


def band_order(own: Sequence[str], wanted: Sequence[str]) -> list[int] | None:
    """Where each of the `wanted` bands is among an image's `own`. None leaves them as they are.

    Bands without names go by their positions. So do different numbers of bands, which are the
    caller's to refuse.
    """
    if len(own) != len(wanted) or len(own) < 2 or tuple(own) == tuple(wanted):
        return None
    for keys in (list, _distinguishing_words):
        own_keys, wanted_keys = keys(own), keys(wanted)
        if sorted(own_keys) == sorted(wanted_keys) and len(set(own_keys)) == len(own):
            return [own_keys.index(key) for key in wanted_keys]
    raise ImageError(
        f"its bands are {', '.join(own)}, but {', '.join(wanted)} are expected; name them alike, "
        "or pass arrays, whose bands go by position"
    )


def _distinguishing_words(names: Sequence[str]) -> list[str]:
    """The names without case, and without the words that all share, such as the file's name."""
    words = [re.findall(r"[^\W\d_]+|\d+", name.casefold()) for name in names]
    for end in (0, -1):
        while all(words) and len({own[end] for own in words}) == 1:
            words = [own[:-1] if end else own[1:] for own in words]
    return [" ".join(own) for own in words]
