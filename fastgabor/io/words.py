"""Numbers and names in messages."""

from typing import Any


def counted(count: int, noun: str) -> str:
    """Such as "1 image" or "2,000 classes"."""
    ending = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{'' if count == 1 else ending}"


def listed(names: Any, most: int = 5) -> str:
    """How many there are, and the first few: "(2): cat, dog"."""
    more = " ..." * (len(names) > most)
    return f"({len(names):,}): {', '.join(map(str, names[:most]))}{more}"
