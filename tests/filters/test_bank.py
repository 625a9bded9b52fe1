import pickle

import numpy as np
import pytest

from fastgabor import GaborBank
from tests import reference


@pytest.mark.parametrize("name", ["hamilton", "serre"])
def test_published_banks(name):
    expected = getattr(reference, f"{name}_kernels")()
    for ours, theirs in zip(getattr(GaborBank, name)().kernels, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)


def test_petkov_bank():
    bank = GaborBank.petkov(5, orientations=6)
    envelope, wave = reference.gabor(29, 5, -np.pi / 6, 2.8, 0.25)
    expected = envelope * (wave - np.average(wave, weights=envelope))
    np.testing.assert_allclose(bank.kernels[1], expected, atol=1e-12)


def test_order_is_wavelength_orientation_phase():
    bank = GaborBank(frequency=[0.25, 0.1], orientations=[0, 1.0], phase=[0, 0.5], sigma=2, size=9)
    assert bank.parameters[7].item() == (10, 1, 2, 0.5, 0.5)
    envelope, wave = reference.gabor(9, 10, 1, 2, 0.25)
    np.testing.assert_allclose(bank.kernels[7], (envelope * wave * np.exp(0.5j)).real, atol=1e-12)


@pytest.mark.parametrize("octaves", [0.7, 1, 1.5])
def test_bandwidth_is_the_width_at_half_height(octaves):
    (kernel,) = GaborBank(16, orientations=1, bandwidth=octaves).kernels
    gain = abs(np.fft.fft(kernel.sum(axis=0), 1 << 16))
    passed = np.flatnonzero(gain > gain.max() / 2)
    assert np.log2(passed[-1] / passed[0]) == pytest.approx(octaves, abs=0.01)


def test_zero_mean_and_unit_norm():
    for kernel in GaborBank([3, 7], bandwidth=2, zero_mean=True, normalize="l2").kernels:
        assert abs(kernel.sum()) < 1e-12
        assert np.linalg.norm(kernel) == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, bad) for name in ("wavelength", "sigma", "bandwidth") for bad in (0, -1, np.nan)),
        ("wavelength", 0.2),
        ("wavelength", []),
        ("wavelength", "long"),
        ("frequency", 0.1),
        ("sigma", [1, 2]),
        ("sigma", 1e6),
        ("aspect_ratio", 0),
        ("size", 8),
        ("size", 7.5),
        ("orientations", 0),
        ("orientations", [0, 45, 90]),
        ("phase", np.inf),
        ("normalize", "max"),
    ],
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        GaborBank(**{"wavelength": 4, name: value})


@pytest.mark.parametrize("kernels", [[], [np.ones((2, 3))], np.ones((3, 3)), [[[np.nan]]]])
def test_bad_kernels(kernels):
    with pytest.raises(ValueError, match="kernels"):
        GaborBank.from_kernels(kernels)


def test_a_bank_is_a_value():
    source = np.ones((3, 5))
    bank = GaborBank.from_kernels([source, [[1j]]])
    source[:] = 0
    assert bank.kernels[0].sum() == 15
    with pytest.raises(ValueError, match="read-only"):
        bank.kernels[0][0, 0] = 2
    for original in (bank, GaborBank.serre()):
        copy = pickle.loads(pickle.dumps(original))
        assert copy == original
        assert hash(copy) == hash(original)
    assert bank != GaborBank.from_kernels([np.ones((5, 3)), [[1j]]])
