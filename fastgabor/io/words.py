"""Numbers and names in messages."""

from collections.abc import Collection
from itertools import islice


def counted(count: int, noun: str) -> str:
    """Such as "1 image" or "2,000 classes"."""
    ending = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{'' if count == 1 else ending}"


def listed(names: Collection[object], most: int = 5) -> str:
    """How many there are, and the first few: "(2): cat, dog"."""
    more = " ..." * (len(names) > most)
    return f"({len(names):,}): {', '.join(map(str, islice(names, most)))}{more}"


def printable(text: str) -> str:
    """The text with escapes for whatever could break a line or steer a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
