"""Parts of kernels, which get no machine code of their own."""

import pytest

from artmap_nb.runtime.compiler import routine
from tests.runtime.programs import run

PROGRAM = """
from artmap_nb.runtime.compiler import kernel, routine

@routine
def part(x):
    print(x)
    if x < 0:
        raise ValueError("negative")
    return 2 * x

@kernel
def whole(x):
    return part(x) + 1
"""


def test_a_part_prints_and_raises_when_compiled_and_when_loaded(tmp_path):
    (tmp_path / "toy.py").write_text(PROGRAM)
    code = """
        import toy
        print(toy.whole(3), len(toy.part.overloads))
        try:
            toy.whole(-1)
        except ValueError as error:
            print(error)
    """
    for compiled in "10":
        words = run(code, tmp_path, NUMBA_CACHE_DIR=str(tmp_path))
        assert words == ["3", "7", compiled, "-1", "negative"]


def test_python_cannot_call_a_part():
    with pytest.raises(TypeError):
        routine(lambda x: x + 1)(1)
