"""What only the program itself does, and a call of `main` does not."""

import os
import subprocess
import sys

import tifffile

from tests.pictures import noise

_MOST_TIFFS_ALIVE = """
import atexit, weakref, tifffile
from fastgabor.__main__ import run

alive, counts, init = weakref.WeakSet(), [], tifffile.TiffFile.__init__

def counting(tiff, *arguments, **options):
    init(tiff, *arguments, **options)
    alive.add(tiff)
    counts.append(len(alive))

tifffile.TiffFile.__init__ = counting
atexit.register(lambda: print(len(counts), max(counts)))
run()
"""


def test_garbage_does_not_pile_up_in_a_long_command(tmp_path):
    """Only the garbage collector frees a TiffFile, whose metadata may take megabytes."""
    tifffile.imwrite(path := tmp_path / "a.tif", noise(16, 16))
    (listing := tmp_path / "all.txt").write_text(f"{path}\n" * 1000)
    words = ["extract", listing, "-o", tmp_path / "a.npy", "--grid", "2", "-q", "-j1"]
    line = [sys.executable, "-c", _MOST_TIFFS_ALIVE, *map(os.fspath, words)]
    opened, most = map(int, subprocess.check_output(line).split())
    assert opened >= 1000 and most < 300
