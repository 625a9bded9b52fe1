import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from artmap_nb.runtime.vectors import aligned_empty
from fastgabor import GaborBank, extract, feature_index
from fastgabor.numerics.scratch import Scratch
from tests import reference
from tests.pictures import noise, photograph

ENGINES = ["fused", "fft"]
odd = st.integers(0, 10).map(lambda radius: 2 * radius + 1)


@pytest.mark.parametrize("engine", ENGINES)
def test_golden_values(engine):
    r, c = np.mgrid[:197, :301]
    image = ((r * r + 3 * r * c + 7 * c) // 29 % 256).astype("uint8")
    features = extract(image, engine=engine)
    assert (features.shape, features.dtype) == ((1, 57600), np.float32)
    assert np.linalg.norm(features.astype(float)) == pytest.approx(4863.335678, rel=1e-6)
    found = features.reshape(64, 30, 30)[
        [0, 1, 3, 30, 61, 63], [0, 7, 7, 29, 15, 15], [0, 22, 22, 0, 4, 4]
    ]
    golden = [-0.191579, -0.117546, -0.120018, -4.936174, -8.276967, -4.312521]
    np.testing.assert_allclose(found, golden, rtol=2e-5)


def assert_within_tolerance(image, **options):
    kernels = options["bank"].kernels if "bank" in options else None
    shared = {name: value for name, value in options.items() if name != "bank"}
    expected = reference.linear(image, kernels, **shared)
    for engine in ENGINES:
        assert reference.error_by_filter(extract(image, engine=engine, **options), expected) < 2e-5


@pytest.mark.parametrize("shape", [(300, 500), (300, 170), (150, 150), (31, 29), (20, 500)])
def test_photographs(shape):
    assert_within_tolerance(photograph(*shape))


def test_caltech(data):
    from PIL import Image

    for path in sorted(data.glob("caltech101/*/image_0007.jpg"))[::8]:
        assert_within_tolerance(np.asarray(Image.open(path)))


@pytest.mark.parametrize(
    "options",
    [
        {"bank": GaborBank.serre()},
        {"bank": GaborBank([4, 9], orientations=5, phase=[0, np.pi / 2, 1], zero_mean=True)},
        {"size": 64, "grid": 64},
        {"size": (50, 90), "grid": (7, 40)},
        {"size": 260, "grid": 1},
        {"color": True},
    ],
)
def test_options(options):
    assert_within_tolerance(photograph(), **options)


@settings(max_examples=60)
@given(
    shape=st.tuples(st.integers(2, 90), st.integers(2, 90)),
    size=st.integers(2, 300),
    grid=st.tuples(st.integers(1, 70), st.integers(1, 70)),
    sides=st.lists(st.tuples(odd, odd), min_size=1, max_size=4),
)
def test_any_bank_size_and_grid(shape, size, grid, sides):
    rng = np.random.default_rng(0)
    image, kernels = noise(*shape), [rng.normal(size=side) for side in sides]
    expected = reference.linear(image, kernels, size, grid).ravel()
    for engine in ENGINES:
        found = extract(
            image, bank=GaborBank.from_kernels(kernels), size=size, grid=grid, engine=engine
        )
        np.testing.assert_allclose(found[0], expected, atol=2e-5 * max(1, abs(expected).max()))


def full_of_nan(size):
    """Working memory at its worst."""
    (values := aligned_empty(int(size) + 4096)).fill(np.nan)
    return values


@pytest.mark.parametrize("engine", ENGINES)
def test_zero_kernels(engine, monkeypatch):
    monkeypatch.setattr(Scratch, "__call__", lambda _, size: full_of_nan(size))
    for kernels in ([np.zeros((3, 3))], [np.zeros((3, 3)), np.ones((3, 3))]):
        features = extract(photograph(), bank=GaborBank.from_kernels(kernels), engine=engine)
        assert not features[0, :900].any()


def test_a_complex_bank_gives_both_parts():
    bank = GaborBank(5, orientations=3)
    features, index = extract(photograph(), bank=bank)[0], feature_index(bank=bank)
    expected = reference.linear(photograph(), bank.kernels[2:]).imag
    chosen = (index.filter == 2) & (index.part == "imaginary")
    assert reference.error_by_filter(features[chosen], expected) < 2e-5
