"""The `fastgabor` program, and `python -m fastgabor`."""

import gc
import sys

from fastgabor.cli.main import main


def run() -> None:
    # With the usual thresholds, imports spend a sixth of their time collecting garbage. Higher ones
    # would let it pile up: each TIFF leaves a few dozen objects, which hold all its metadata.
    gc.set_threshold(4_000, 100)
    status = main()
    gc.freeze()  # Collecting Numba's objects at exit would take a fifth of a short command's time.
    sys.exit(status)


if __name__ == "__main__":
    run()
