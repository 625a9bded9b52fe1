"""The direction and spacing of ridges and fibres."""
