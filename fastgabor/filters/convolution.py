"""`convolve`: full-size responses."""

import functools
from typing import Any, Literal

import numpy as np

from artmap_nb.runtime.threads import thread_count, thread_map
from fastgabor.filters.bank import GaborBank, check_bank
from fastgabor.filters.fft import respond
from fastgabor.filters.tiling import Border, Job, check_border, plan_jobs
from fastgabor.images.errors import ImageError
from fastgabor.images.items import named, read_pixels
from fastgabor.images.prepare import grey_plane
from fastgabor.images.sources import Images, as_items, is_single
from fastgabor.numerics.memory import check_out, scratch

Output = Literal["response", "magnitude", "phase"]


def convolve(
    images: Images,
    bank: GaborBank | None = None,
    *,
    border: Border = "zero",
    output: Output = "response",
    out: np.ndarray | None = None,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Convolve images with every filter of a bank, at their own size and in their own units.

    Large images are worked on in tiles, so the memory needed beyond the result is one float32
    copy of the image and about 100 MB.

    Parameters
    ----------
    images
        One image or several of one shape, in any form that `extract` takes. Colour becomes grey.
    bank
        Hamilton's by default.
    border
        What lies outside `abcd`: "zero" `00|abcd`, "mirror" `ba|abcd`, "mirror101" `cb|abcd`,
        "edge" `aa|abcd` or "wrap" `cd|abcd`.
    output
        The "response", which is complex for a complex bank; its "magnitude"; or its "phase".
    out
        A C-contiguous array or memmap to fill, of the result's shape and dtype.
    n_jobs
        Threads; by default, this process's share of the cores.

    Returns
    -------
    float32 or complex64 array, (filters, H, W) for one image and (n, filters, H, W) for several.

    Examples
    --------
    >>> maps = convolve(np.eye(40), GaborBank(8), border="mirror", output="magnitude")
    >>> maps.shape, int(maps[:, 20, 20].argmax())  # The line answers to the filter at 135°.
    ((4, 40, 40), 3)
    """
    bank = GaborBank.hamilton() if bank is None else check_bank(bank)
    check_border(border)
    if output not in ("response", "magnitude", "phase"):
        raise ValueError(f"output must be 'response', 'magnitude' or 'phase', not {output!r}")
    if output == "phase" and not bank.is_complex:
        raise ValueError("output='phase' needs a complex bank: make it without `phase`")
    single, items = is_single(images), list(as_items(images))
    if not items:
        raise ImageError("there are no images, so the result has no shape")

    def read(index: int) -> np.ndarray:
        try:
            return read_pixels(items[index])
        except ImageError as error:
            raise named(error, items[index], index) from error.__cause__

    first = read(0)
    shape = (len(bank), *first.shape[:2])
    dtype = np.complex64 if bank.is_complex and output == "response" else np.float32
    full_shape = shape if single else (len(items), *shape)
    out = np.empty(full_shape, dtype) if out is None else check_out(out, full_shape, dtype)
    if not out.flags.c_contiguous:
        raise ValueError("out must be C-contiguous")
    stack = np.asarray(out).reshape(-1, *shape)
    across_images = len(items) >= 4 * thread_count(n_jobs)

    def fill(index: int) -> None:
        pixels = read(index) if index else first
        try:
            if pixels.shape[:2] != shape[1:]:
                raise ImageError(f"is {pixels.shape[:2]}, but the first image is {shape[1:]}")
            image = grey_plane(pixels)
        except ImageError as error:
            raise named(error, items[index], index) from None
        threads = 1 if across_images else thread_count(n_jobs)
        jobs = _shared_out(plan_jobs(first.shape[:2], bank, border), threads)
        thread_map(functools.partial(_run, image, bank, output, stack[index]), jobs, threads)

    thread_map(fill, range(len(items)), n_jobs if across_images else 1)
    return out


def _shared_out(jobs: list[Job], threads: int) -> list[Job]:
    """Split jobs by their packs until every thread has several. The values stay the same."""
    ways = -(-2 * threads // len(jobs)) if threads > 1 else 1
    return [
        job._replace(packs=job.packs[way::ways])
        for job in jobs
        for way in range(min(ways, len(job.packs)))
    ]


def _run(image: np.ndarray, bank: GaborBank, output: Output, out: Any, job: Job) -> None:
    for responses in respond(image, bank, job):
        if output != "phase":
            responses.write(out.view(np.float32), magnitude=output == "magnitude")
            continue
        (top, left), (height, width) = responses.corner, responses.shape
        parts = scratch("phase", 2, height, width)  # NumPy's fast arctangent wants no strides.
        for index, pairs in zip(responses.filters, responses.maps(False), strict=True):
            parts[1], parts[0] = pairs[:, 0 : 2 * width : 2], pairs[:, 1 : 2 * width : 2]
            np.arctan2(parts[0], parts[1], out=out[index, top : top + height, left : left + width])
