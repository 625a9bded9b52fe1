"""3-D magnitudes, against FFTs that keep the filters' spectra."""

import functools
from collections.abc import Callable

import numpy as np

import fastgabor
from benchmarks.rivals.contest import Contest, Race
from fastgabor import GaborBank

Filterer = Callable[[np.ndarray], np.ndarray]


def noise_volume(side: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((side,) * 3, np.float32)


def cached_fft(bank: GaborBank, side: int, rival: str) -> Filterer:
    """Magnitudes with a mirrored border, for filters of one size, in single precision.

    The kernels are Hermitian, so their spectra are real, which halves the cost of the product.
    """
    import scipy.fft

    radius = int(bank.shapes.max()) // 2
    length = scipy.fft.next_fast_len(side + 2 * radius, real=True)  # No slow factors of 7 or 11.
    spectra = []
    for kernel in bank.kernels:
        padded = np.pad(kernel.astype(np.complex64), (0, length - len(kernel)))
        spectra.append(scipy.fft.fftn(np.roll(padded, -radius, (0, 1, 2))).real.copy())
    margins, inside = (radius, length - side - radius), (slice(radius, radius + side),) * 3

    def with_scipy(volume: np.ndarray) -> np.ndarray:
        spectrum = scipy.fft.fftn(np.pad(volume, margins, "symmetric"))
        out, product = np.empty((len(bank), *volume.shape), np.float32), np.empty_like(spectrum)
        for own, magnitudes in zip(spectra, out, strict=True):
            np.multiply(spectrum, own, out=product)
            np.abs(scipy.fft.ifftn(product, overwrite_x=True)[inside], out=magnitudes)
        return out

    def with_torch(volume: np.ndarray) -> np.ndarray:
        import torch

        spectrum = torch.fft.fftn(torch.from_numpy(np.pad(volume, margins, "symmetric"))).numpy()
        out, product = np.empty((len(bank), *volume.shape), np.float32), np.empty_like(spectrum)
        for own, magnitudes in zip(spectra, out, strict=True):
            np.multiply(spectrum, own, out=product)
            np.abs(torch.fft.ifftn(torch.from_numpy(product)).numpy()[inside], out=magnitudes)
        return out

    return with_torch if "torch" in rival else with_scipy


def _magnitudes(side: int, wavelength: float, shared: bool, rival: str) -> Race:
    directions = 13 if shared else np.random.default_rng(0).normal(size=(13, 3))
    volume, bank = noise_volume(side), GaborBank.volume(wavelength, directions)

    def check(ours: np.ndarray, theirs: np.ndarray) -> None:
        assert all(abs(a - b).max() < 1e-4 * b.max() for a, b in zip(ours, theirs, strict=True))

    return Race(
        lambda: fastgabor.feature_maps(volume, bank, n_jobs=1),
        functools.partial(cached_fft(bank, side, rival), volume),
        check,
    )


CONTESTS = [
    Contest(
        f"3-D magnitudes, {'even' if shared else 'random'} directions, λ = {wavelength}, {side}³",
        rival,
        functools.partial(_magnitudes, side, wavelength, shared, rival),
    )
    # Even directions share passes. Random ones share none, which is the worst case.
    for side in (128, 256)
    for shared in (True, False)
    for wavelength in (4, 8, 16)
    for rival in ("cached scipy.fft", "cached torch.fft")
]
