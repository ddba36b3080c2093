"""Cloning with the built-in MLP, as machine code that Numba compiles. Nothing here imports torch."""
