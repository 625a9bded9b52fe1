"""The FFT engine: full-size responses, handed to a reducer a strip at a time, in one pass.

Python plans (`groups`, `spectra`, `tiling`, `plans`) and kernels loop (`rows`, `columns`,
`strips`, `responses`). `Filtering` joins the two.
"""
