"""The `fastgabor` program, and `python -m fastgabor`."""

import gc
import sys

from fastgabor.cli.main import main


def run() -> None:
    status = main()
    gc.freeze()  # Collecting Numba's objects at exit would take a fifth of a short command's time.
    sys.exit(status)


if __name__ == "__main__":
    run()
