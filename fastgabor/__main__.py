"""`python -m fastgabor`."""

import sys

from fastgabor.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
