"""A bank as runs of filters of one wavelength and envelope, and the names of the maps they give."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from fastgabor.filters.bank import GaborBank
from fastgabor.filters.defaults import bank_for
from fastgabor.filters.reductions import scale_runs
from fastgabor.numerics.table_cache import cached_table

Output = Literal["magnitude", "real", "imag"]
Pool = Literal["mean", "max", "min"] | None


class Scale(NamedTuple):
    """Filters that differ in orientation and phase alone."""

    bank: GaborBank
    wavelength: float  # NaN if unknown.
    maps: range  # The numbers of its maps among all of the bank's maps.


def check_reduction(output: Output, pool: Pool, bank: GaborBank) -> None:
    if output not in ("magnitude", "real", "imag"):
        raise ValueError(f"output must be 'magnitude', 'real' or 'imag', not {output!r}")
    if output == "imag" and not bank.is_complex:
        raise ValueError("output='imag' needs a complex bank: make it without `phase`")
    if pool not in (None, "mean", "max", "min"):
        raise ValueError(f"pool must be None, 'mean', 'max' or 'min', not {pool!r}")
    if pool:
        require_wavelengths(bank, "pool")


def require_wavelengths(bank: GaborBank, option: str) -> None:
    if np.isnan(bank.parameters.wavelength).any():
        raise ValueError(f"{option} needs the filters' wavelengths, which bare kernels do not have")


@cached_table
def scales_of(bank: GaborBank, pooled: bool) -> list[Scale]:
    """If `pooled`, a scale gives one map for each phase; otherwise one for each filter."""
    phases, scales, count = np.nan_to_num(bank.parameters.phase).tolist(), [], 0
    for filters in scale_runs(bank):
        wavelength = float(bank.parameters.wavelength[filters[0]])
        maps = range(count, count + len({phases[at] for at in filters} if pooled else filters))
        scales.append(Scale(bank.subset(filters), wavelength, maps))
        count = maps.stop
    return scales


@cached_table
def gain_of(scale: GaborBank) -> float:
    """The largest response that a scale's first filter can give to pixels from −1 to 1."""
    if scale.ndim == 3:  # That of its envelope is near enough, and needs no kernel in full.
        return scale.recipes[0].weights()[0]
    return float(abs(scale.kernel(0)).sum())


def map_names(
    bank: GaborBank | None = None,
    *,
    volume: bool = False,
    output: Output = "magnitude",
    pool: Pool = None,
    bands: int | Sequence[str] = 0,
) -> list[str]:
    """The name of each map that `feature_maps` gives. No two are alike.

    Parameters
    ----------
    bank, volume, output, pool
        As for `feature_maps`.
    bands
        The number of bands or their names, if the image has any.

    Returns
    -------
    list of str
        Angles and phases are in degrees. The directions of a 3-D bank are counted from 0, and so
        are filters that nothing else tells apart.

    Examples
    --------
    >>> map_names(GaborBank(4, orientations=2))
    ['wavelength4_angle0', 'wavelength4_angle90']
    >>> map_names(GaborBank([4, 8]), pool="max", bands=2)
    ['band0_wavelength4', 'band0_wavelength8', 'band1_wavelength4', 'band1_wavelength8']
    """
    check_reduction(output, pool, bank := bank_for(bank, volume))
    names = [name + f"_{output}" * (output != "magnitude") for name in _names(bank, bool(pool))]
    prefixes = list(bands) if isinstance(bands, Sequence) else [f"band{n}" for n in range(bands)]
    if len(set(prefixes)) < len(prefixes):
        prefixes = [f"band{number}_{prefix}" for number, prefix in enumerate(prefixes)]
    return [f"{prefix}_{name}" for prefix in prefixes for name in names] or names


@cached_table
def _names(bank: GaborBank, pooled: bool) -> list[str]:
    phased, names = len(np.unique(bank.parameters.phase)) > 1, []
    for scale in scales_of(bank, pooled):
        firsts = np.sort(np.unique(scale.bank.parameters.phase, return_index=True)[1])
        vectors = list(map(tuple, scale.bank.directions.tolist()))
        numbers = {vector: number for number, vector in enumerate(dict.fromkeys(vectors))}
        for at in firsts if pooled else range(len(scale.bank)):
            wavelength, angle, _, _, phase = scale.bank.parameters[at].item()
            parts = [f"wavelength{wavelength:.4g}"]
            if not pooled and bank.ndim == 3:
                parts.append(f"direction{numbers[vectors[at]]}")
            elif not pooled:
                parts.append(f"angle{np.degrees(angle) + 0:.4g}")
            parts += [f"phase{np.degrees(phase) + 0:.4g}"] if phased else []
            names.append("" if np.isnan(wavelength) else "_".join(parts))
    if "" in names or len(set(names)) < len(names):
        return [f"filter{number}_{name}".rstrip("_") for number, name in enumerate(names)]
    return names
