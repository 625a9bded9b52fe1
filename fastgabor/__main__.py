"""The `fastgabor` program, and `python -m fastgabor`."""

import gc
import sys

from fastgabor.cli.main import main


def run() -> None:
    # At the usual 700, imports spend a sixth of their time collecting. They make fewer objects than
    # this, and the work on an image leaves no cycles behind.
    gc.set_threshold(1_000_000)
    status = main()
    gc.freeze()  # Collecting Numba's objects at exit would take a fifth of a short command's time.
    sys.exit(status)


if __name__ == "__main__":
    run()
