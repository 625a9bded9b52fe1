"""What a row of the table of rivals is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Race:
    """Two ways to do one job, ready to be called again and again."""

    ours: Callable[[], Any]
    rival: Callable[[], Any]
    check: Callable[[Any, Any], None]  # Given both outputs, fails unless they agree.


@dataclass(frozen=True)
class Contest:
    """A named race. `prepare` loads its data and imports its rival; it is not timed."""

    work: str
    rival: str
    prepare: Callable[[], Race]
    threads: int = 1  # The limit for BLAS, OpenMP and OpenCV, on both sides.
    seconds: float = 1.5  # For all rounds, unless the fewest take longer.
