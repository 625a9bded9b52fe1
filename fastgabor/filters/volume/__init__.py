"""3-D Gabor filters: their recipes and directions, and the engine that applies them."""
