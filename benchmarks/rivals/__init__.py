"""fastgabor beside its fastest peers. `python -m benchmarks.rivals` prints the ratios."""
