"""Feature maps: a value of each filter at each pixel."""
