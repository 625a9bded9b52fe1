"""Arrays that take further rows without being copied each time."""

from typing import Self

import numpy as np


class GrowingArray:
    """An array with room at its end. `values` never changes, so other threads may go on reading."""

    def __init__(self, values: np.ndarray, room: np.ndarray | None = None) -> None:
        self.values = values
        self._room = [] if room is None else [room]  # Only one successor may have it.

    @classmethod
    def with_room(cls, parts: list[np.ndarray]) -> Self:
        """The rows of these parts, with room for more from the start."""
        return cls(parts[0][:0]).plus(*parts)

    def plus(self, *parts: np.ndarray) -> Self:
        """These rows and then those of the parts."""
        used = len(self.values)
        length = used + sum(map(len, parts))
        try:
            room = self._room.pop()
        except IndexError:
            room = self.values
        if length > len(room):  # Spare rows take no memory until they are written.
            room = np.empty((length + length // 3 + 8, *room.shape[1:]), room.dtype)
            room[:used] = self.values
        if length > used:
            np.concatenate(parts, out=room[used:length])
        return type(self)(room[:length], room)
