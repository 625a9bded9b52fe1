"""From what users pass to planes of float32 pixels."""
