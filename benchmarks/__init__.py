"""Timings: `tracked/` for asv, `rivals/` for the comparison with other tools."""
