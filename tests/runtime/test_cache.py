"""The kernels' cache, on a small package that is edited and imported afresh as by a new process."""

import collections
import errno
import importlib
import platform
import sys
import tempfile
from pathlib import Path

import numba
import pytest

from artmap_nb.runtime import compiler
from artmap_nb.runtime.compiler import routine
from tests.runtime.programs import run

SOURCES = {
    "__init__": "",
    "constants": """
import numpy as np
DIRECT = 1
DOTTED = 20
DEEP = 300
TABLE = np.array([4000])
def stub(): ...
""",
    "helpers": """
from typing import NamedTuple
from numba import types
from numba.extending import intrinsic, overload, register_jitable
from artmap_nb.runtime.compiler import inlined, routine
from toy.constants import DEEP, stub
class Pair(NamedTuple):
    first: int; second: int
@inlined
def merged(): return DEEP
@routine
def part(extra=50000): return merged() + extra
@register_jitable
def plain(): return 600000
@overload(stub)
def _(): return lambda: 7000000
def emit(context): return context.get_constant(types.int64, 80000000)
@intrinsic
def primitive(typing): return types.int64(), lambda context, *rest: emit(context)
""",
    "main": """
from artmap_nb.runtime.compiler import kernel
from toy import constants
from toy.constants import DIRECT, TABLE, stub
from toy.helpers import Pair, part, plain, primitive
@kernel
def total(pair):
    "Adds."
    named = DIRECT + constants.DOTTED + TABLE[0]
    return named + part() + plain() + stub() + primitive() + pair.first
def adder(amount):
    return kernel(lambda x: x + amount)
def answer():
    return total(Pair(0, 900000000)), sum(total.stats.cache_hits.values())
""",
}
TOTAL = 87654321


@pytest.fixture
def toy(tmp_path, monkeypatch):
    (folder := tmp_path / "toy").mkdir()
    for name, source in SOURCES.items():
        (folder / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    return folder


def fresh():
    for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
        del sys.modules[name]
    return importlib.import_module("toy.main")


def edit(folder, old, new):
    (file,) = [file for file in folder.glob("*.py") if old in file.read_text()]
    file.write_text(file.read_text().replace(old, new))


def test_every_edit_that_matters_compiles_again_and_no_other(toy):
    assert [fresh().answer(), fresh().answer()] == [(TOTAL, 0), (TOTAL, 1)]
    edit(toy, '"Adds."', '"Sums."  # A comment.\n')
    assert fresh().answer() == (TOTAL, 1)
    expected = TOTAL
    for place, before in enumerate(["= ", "= ", "= ", "[", "=", "return ", ": ", "64, "]):
        value = (place + 1) * 10**place
        edit(toy, f"{before}{value}", f"{before}0")
        expected -= value
        assert fresh().answer() == (expected, 0)
    edit(toy, "first: int; second: int", "second: int; first: int")
    assert fresh().answer() == (900000000, 0)


def test_closures_keep_their_own_code(toy):
    for _ in range(2):
        assert [fresh().adder(amount)(1) for amount in (1, 2)] == [2, 3]


def test_a_damaged_file_is_replaced(toy):
    fresh().answer()
    (file,) = toy.rglob("*.nbc")
    whole = file.read_bytes()
    flipped = whole[:2000] + bytes([whole[2000] ^ 1]) + whole[2001:]
    for content in (b"", whole[: len(whole) // 2], bytes(len(whole)), flipped):
        file.write_bytes(content)
        assert fresh().answer() == (TOTAL, 0)
    assert fresh().answer() == (TOTAL, 1)


def test_a_full_disk_leaves_nothing_behind(toy, monkeypatch):
    def fill_up(path, content):
        path.write_text("a start")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    assert fresh().answer() == (TOTAL, 0)
    assert not list((toy / "__pycache__").iterdir())


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
def test_processors_that_share_a_folder_share_no_file(toy):
    code = "import sys, toy.main; print(*toy.main.answer(), 'numba.np.linalg' in sys.modules)"
    fresh().answer()
    (ours,) = toy.rglob("*.nbc")
    content = ours.read_bytes()
    assert run(code, toy.parent, NUMBA_CPU_NAME="generic")[:2] == [str(TOTAL), "0"]
    assert len(list(toy.rglob("*.nb?"))) == 2 and ours.read_bytes() == content
    # A warm start also leaves the compiler unloaded.
    assert run(code, toy.parent) == [str(TOTAL), "1", "False"]


def test_a_filled_cache_is_used_where_nothing_can_be_written(toy, tmp_path, monkeypatch):
    def refuse_inside(folder, function):
        def refusing(*arguments, **options):
            if folder in Path(options.get("dir") or arguments[0]).joinpath("x").parents:
                raise OSError(errno.EROFS, "Read-only file system")
            return function(*arguments, **options)

        return refusing

    fresh().answer()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse_inside(toy, tempfile.TemporaryFile))
    monkeypatch.setattr(Path, "write_bytes", refuse_inside(toy, Path.write_bytes))
    assert fresh().answer() == (TOTAL, 1)
    edit(toy, "DIRECT = 1", "DIRECT = 0")  # What the folder lacks goes to the user's own.
    assert [fresh().answer(), fresh().answer()] == [(TOTAL - 1, 0), (TOTAL - 1, 1)]
    assert len(list((tmp_path / "home").rglob("*.nbc"))) == 1


SMALL_JOB = """
    import numpy as np
    from fastgabor.features.normalising import centre_rows as centre
    centre(values := np.array([[0, 1, 0, 1]], "f4"), 4)
    print(values[0, 1], len(centre.stats.cache_hits))
"""


def test_plain_njit_serves_where_a_private_name_is_missing(tmp_path):
    lacking = """
    from numba.core.compiler import CompileResult
    del CompileResult._find_referenced_environments
    from artmap_nb.runtime import compiler
    assert compiler.internals is None
    CompileResult._find_referenced_environments = lambda self: []
    """
    for hits in "01":
        assert run(lacking + SMALL_JOB, NUMBA_CACHE_DIR=str(tmp_path)) == ["0.5", hits]


def test_a_terminal_is_told_once_of_compiling_and_a_log_is_not(monkeypatch, capsys):
    def compile_twice():
        monkeypatch.setattr(compiler.notice, "due", True)
        for _ in range(2):
            function = lambda: 1  # noqa: E731
            function.__module__ = "fastgabor.new"
            numba.njit(function)()
        return capsys.readouterr().err.count("compiling")

    assert compile_twice() == 0
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert compile_twice() == 1


def test_without_the_compiler_the_message_names_the_variable():
    code = """
        import numpy as np, artmap_nb, fastgabor
        for call in (fastgabor.extract, lambda X: artmap_nb.FuzzyARTMAP().fit(X, range(9))):
            try:
                call(np.eye(9))
            except RuntimeError as error:
                print(str(error).split()[0])
    """
    assert run(code, NUMBA_DISABLE_JIT="1") == ["NUMBA_DISABLE_JIT"] * 2


def test_constant_arguments_compile_nothing_more():
    Pair = collections.namedtuple("Pair", "first second")

    @routine
    def add(number, pair, named, flag):
        return number + pair[0] + pair[1][0] + named.first + flag

    def call(x):
        total = add(1, (2, (3, 0.5)), Pair(4, 0.5), flag=True)
        for number in range(x):
            total += add(number, (x, (x, 0.5)), Pair(x, 0.5), x > 9)
        return total

    assert numba.njit(call)(2) == 24 and len(add.signatures) == 1
