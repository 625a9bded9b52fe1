"""pyFFTW's plans, run by address, and the cosine transforms that are built on them."""

import numpy as np
import pytest

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.processor import lanes_for
from artmap_nb.runtime.vectors import aligned_empty
from fastgabor.filters.fft.transforms import BATCH, execute, line_pitch, transform


@kernel
def _run(function, plan, source, result):
    execute(function, plan, source, result)


@pytest.mark.parametrize("forward", [True, False])
@pytest.mark.parametrize("length", [16, 46, 160, 2048])
def test_a_plan_run_by_address_equals_execute(length, forward):
    function, plan, owner = transform(length, forward)
    source, result = (aligned_empty((BATCH, line_pitch(length))) for _ in range(2))
    source[:] = np.random.default_rng(0).normal(size=source.shape)
    owner.input_array[:] = lines = source.view(np.complex64)[:, :length].copy()
    owner.execute()
    _run(function, plan, source, result)
    np.testing.assert_array_equal(result.view(np.complex64)[:, :length], owner.output_array)
    expected = np.fft.fft(lines) if forward else np.fft.ifft(lines, norm="forward")
    np.testing.assert_allclose(owner.output_array, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("triple", "features", "lanes"),
    [
        ("arm64-apple-darwin24.1.0", "", 8),
        ("aarch64-unknown-linux-gnu", "+neon", 8),
        ("x86_64-unknown-linux-gnu", "+avx,+avx2,-avx512f", 8),
        ("x86_64-pc-windows-msvc", "+avx,+avx512f", 16),
        ("x86_64-unknown-linux-gnu", "+sse2,-avx", 4),
    ],
)
def test_each_processor_gets_its_lanes(triple, features, lanes):
    assert lanes_for(triple, features) == lanes
