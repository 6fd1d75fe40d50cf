"""What every kernel stands on: the decorators, pointers, vector registers and BLAS."""
