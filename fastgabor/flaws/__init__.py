"""Maps of flaws, learnt from good images alone."""
