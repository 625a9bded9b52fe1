"""What asv tracks from commit to commit."""

import sys
from pathlib import Path

# For `benchmarks.datasets`. Last, so that the commit that asv installed is the one measured.
sys.path.append(str(Path(__file__).parents[2]))
