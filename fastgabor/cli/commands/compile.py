"""Compile fastgabor for this processor now, so that no later run has to wait.

Each part is run on a small made-up input, and its machine code is kept in NUMBA_CACHE_DIR if that
is set, or else beside the package, or else in your cache folder. It is used from there even if
the folder is read-only by then, as in a container.
"""

import argparse
import time

from fastgabor.cli.arguments import Arguments

PARTS = ("features", "maps", "ridges", "segmentation", "recognizers", "flaws", "objects", "tables")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; default: all"
    )


def run(arguments: Arguments) -> None:
    from artmap_nb.runtime import cache, compiler
    from fastgabor.cli import warm_up

    if unknown := set(arguments.parts) - set(PARTS):
        arguments.misuse(f"there is no part {min(unknown)!r}; choose from {', '.join(PARTS)}")
    if (folder := cache.writable_folder(warm_up.features)) is None:
        raise OSError("no folder can keep the code; set NUMBA_CACHE_DIR to one that is writable")
    compiler.notice.due, parts = False, arguments.parts or PARTS
    for number, part in enumerate(parts, 1):
        print(f"{number}/{len(parts)} {part} ...", end=" ", flush=True)
        started = time.perf_counter()
        getattr(warm_up, part)()
        print(f"{time.perf_counter() - started:.0f} s")
    place = "beside the package" if folder.name == "__pycache__" else f"in {folder}"
    print(f"The code is kept {place}.")
