"""The `fastgabor` program, and `python -m fastgabor`."""

import gc
import sys

from fastgabor.cli.main import main


def run() -> None:
    # At the usual 700, imports spend a sixth of their time collecting. Those of most commands make
    # fewer objects than this. A higher number would let the cycles that tifffile leaves pile up.
    gc.set_threshold(250_000)
    status = main()
    gc.freeze()  # Collecting Numba's objects at exit would take a fifth of a short command's time.
    sys.exit(status)


if __name__ == "__main__":
    run()
