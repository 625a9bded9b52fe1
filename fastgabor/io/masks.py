"""Giving each image its mask: by name if they come from a folder, and otherwise by order."""

import dataclasses
import functools
import itertools
import os
import re
from collections.abc import Iterator, Sequence

from fastgabor.io.errors import ImageError
from fastgabor.io.folders import shared_start
from fastgabor.io.inputs import Images, Inputs
from fastgabor.io.items import Snapshot, is_path
from fastgabor.io.paths import is_list

Key = tuple[int | str, ...]  # The numbers and words of a name.

_BY_ORDER = "to pair them by their order, give the masks as a list"
_NAMELESS = re.compile(r"image \d+|.*\[\d+\]", re.DOTALL)  # An image in memory or a stack.


def is_shared(given: Images, masks: Inputs) -> bool:
    """Whether what was given as `mask` is one for all images."""
    return masks.single or (is_path(given) and len(masks) == 1 and not _go_by_name(given, masks))


def _go_by_name(given: Images, masks: Inputs) -> bool:
    """Whether masks are paired by name, as those of a folder, an archive or a pattern are."""
    return is_path(given) and not is_list(given) and not _NAMELESS.fullmatch(masks[:1].names()[0])


def pair_masks(inputs: Inputs, given: Images, masks: Inputs, skip_missing: bool = False) -> Inputs:
    """`inputs` with a mask for each image. `masks` is what `given` resolves to.

    With `skip_missing`, an image that has no mask of its name fails alone, when its mask is read.
    """
    inputs, masks = set_apart(inputs, given, masks)
    paired = masks.images
    if is_shared(given, masks):
        paired = itertools.repeat(paired[0]) if inputs.count is None else paired * len(inputs)
    elif _go_by_name(given, masks):
        if inputs.count is None:  # A generator may be endless, so read only one image too many.
            inputs = Inputs(list(itertools.islice(inputs.images, len(masks) + 1)))
            if len(inputs) > len(masks):
                raise ValueError(f"there are only {len(masks)} masks, but more images")
        absent = Snapshot("missing", ImageError("no file is named like this image and no other"))
        places = places_by_name(inputs.names(), masks.names(), skip_missing)
        paired = [absent if place is None else paired[place] for place in places]
    if inputs.count is not None and not isinstance(paired, Iterator):
        check_mask_count(len(paired), len(inputs))
    return dataclasses.replace(inputs, masks=paired)


def set_apart(inputs: Inputs, given: Images, masks: Inputs) -> tuple[Inputs, Inputs]:
    """Images and masks with no file in common, where both were found in the same folder."""
    if not is_path(given) or is_list(given) or not isinstance(inputs.images, list):
        return inputs, masks
    real = functools.cache(os.path.realpath)
    own, theirs = (
        [(real(folder), file) for folder, file in map(os.path.split, side.names())]
        for side in (inputs, masks)
    )
    if not (both := set(own) & set(theirs)) or len(own) == len(theirs) == 1:
        return inputs, masks
    if len(both) < len(set(own)):
        return inputs.take(at for at, file in enumerate(own) if file not in both), masks
    if len(both) < len(set(theirs)):
        return inputs, masks.take(at for at, file in enumerate(theirs) if file not in both)
    raise ValueError(
        f"{given}: its files would be the images and their own labels or masks too; give those as "
        "a quoted pattern, such as 'FOLDER/*_masks.tif', or put them in a folder of their own"
    )


def turn_hint(shape: Sequence[int], mask_shape: Sequence[int]) -> str:
    """What to add to the complaint about two shapes, if one is the other with its axes reversed."""
    if tuple(shape) != tuple(mask_shape)[::-1]:
        return ""
    if len(shape) == 3:
        return "; nibabel's arrays run (x, y, z), so transpose that one or pass its path"
    return (
        ", which is a quarter turn apart. A photograph is turned upright as its EXIF orientation "
        "says, so draw on it in a program that does the same, or turn the drawing"
    )


def check_mask_count(masks: int, images: int) -> None:
    if masks != images:
        raise ValueError(f"there are {masks} masks for {images} images")


def places_by_name(
    images: list[str], masks: list[str], skip_missing: bool = False
) -> Sequence[int | None]:
    """Where each image's mask is, by their names: `7_mask.png` is that of `img_007.jpg`."""
    if all(map(_NAMELESS.fullmatch, images)):
        check_mask_count(len(masks), len(images))
        words = [[(isinstance(word, str), word) for word in _words(name)] for name in masks]
        if words != sorted(words):
            raise ValueError(
                f"the images have no names to find their masks by, and {masks[0]} and the rest "
                f"sort in one order as text and in another as numbers; {_BY_ORDER}"
            )
        return range(len(masks))
    best: list[int | None] = []
    folders = _distinguishing_folders(images, masks)
    for wanted, offered in _keys(images, masks):
        places = _matched(images, wanted, offered, *folders)
        if None not in places:
            return places
        best = min(best or places, places, key=lambda places: places.count(None))
    if skip_missing and best.count(None) < len(best):
        return best
    raise ValueError(
        f"no mask is named like {images[best.index(None)]} and no other image; {_BY_ORDER}"
    )


def _matched(
    images: list[str], wanted: list[Key], offered: list[Key], own: list[Key], theirs: list[Key]
) -> list[int | None]:
    """For each image, the one mask that has its key. If several have, folders are compared too."""
    found: dict[tuple[Key, Key], int | None] = {}
    for place, (key, folders) in enumerate(zip(offered, theirs, strict=True)):
        for entry in {(key, folders), (key, ())}:
            found[entry] = None if entry in found else place
    places = []
    for key, folders in zip(wanted, own, strict=True):
        entries = ((key, folders[start:]) for start in range(len(folders) or 1))
        places.append(next((found[entry] for entry in entries if entry in found), None))
    owners = dict(zip(places, images, strict=True))
    return [
        place if owners[place] == name else None for place, name in zip(places, images, strict=True)
    ]


def _distinguishing_folders(images: list[str], masks: list[str]) -> tuple[list[Key], list[Key]]:
    """The folders of each image and each mask, without those that all masks have in common."""
    own, theirs = ([re.split(r"[/\\]", name)[:-1] for name in names] for names in (images, masks))
    shared = shared_start(theirs)
    theirs = [folders[shared:] for folders in theirs]
    varying = set().union(*theirs) - set(theirs[0]).intersection(*theirs)
    own_keys, their_keys = (
        [tuple(filter(varying.__contains__, folders)) for folders in paths]
        for paths in (own, theirs)
    )
    return own_keys, their_keys


def _keys(images: list[str], masks: list[str]) -> Iterator[tuple[list[Key], list[Key]]]:
    """Keys for the images and the masks, strictest first. The last ones leave out shared words."""

    def trimmings(keys: list[Key], numbers_too: bool) -> list[list[Key]]:
        shared = keys[0][: shared_start(keys)]
        head = len(list(itertools.takewhile(lambda word: isinstance(word, str), shared)))
        tail = shared_start(key[::-1] for key in keys) if len(keys) > 1 else 0
        heads = 0, head, len(shared) if numbers_too and len(keys) > 1 else 0
        cuts = dict.fromkeys(itertools.product(heads, (0, tail)))
        return [[key[left : len(key) - right] for key in keys] for left, right in cuts]

    stems = [list(map(_stem, names)) for names in (images, masks)]
    words = [list(map(_words, side)) for side in stems]
    # Numbers at the start say which case it is: `1_top` does not belong to `2_top`.
    own, theirs = (
        {word for word in keys[0][: shared_start(keys)] if isinstance(word, int)} for keys in words
    )
    agree = own <= theirs or theirs <= own
    if len(images) == len(masks) == 1:  # There is no choice, unless their numbers disagree.
        yield [(agree,)], [(True,)]
    yield [(stem,) for stem in stems[0]], [(stem,) for stem in stems[1]]
    yield from itertools.product(*(trimmings(keys, agree) for keys in words))
    yield from itertools.product(*map(_without_shared_letters, stems))
    if len(masks) == 1 and len(key := words[1][0]) > 1 and isinstance(key[-1], str):
        yield words[0], [key[:-1]]  # No other mask shows that its last word is shared.


def _without_shared_letters(stems: list[str]) -> list[list[Key]]:
    """The names as they are, and without the `mask` of `catmask` and `dogmask`, or of `maskcat`."""
    head, tail = (
        len(list(itertools.takewhile(str.isalpha, texts[0][: shared_start(texts)])))
        for texts in (stems, [stem[::-1] for stem in stems])
    )
    cuts = [(0, 0), (head, tail)] if len(stems) > 1 else [(0, 0)]
    return [[(stem[left : len(stem) - right],) for stem in stems] for left, right in cuts]


def _stem(name: str) -> str:
    return re.sub(r"(\.ome)?\.\w+(\.gz)?$", "", re.split(r"[/\\]", name)[-1])


def _words(text: str) -> Key:
    found = re.findall(r"(\d+)|([^\W\d_]+)", text.casefold())
    return tuple(int(number) if number else word for number, word in found)
