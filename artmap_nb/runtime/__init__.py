"""What the kernels of both packages run on: the compiler, threads and vectors. Not public."""
