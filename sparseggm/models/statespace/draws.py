"""Random draws for long series, made in blocks so that Ctrl-C is heard between them."""

import numpy as np

from sparseggm.linalg.arrays import Values

# About as many entries as NumPy draws in a few hundredths of a second.
BLOCK_ENTRIES = 2**20


def standard_normal(shape: tuple[int, ...], rng: np.random.Generator) -> Values:
    """Return what `rng.standard_normal(shape)` would."""
    draws = np.empty(shape)
    for start in range(0, draws.size, BLOCK_ENTRIES):
        rng.standard_normal(out=draws.reshape(-1)[start : start + BLOCK_ENTRIES])
    return draws


def add_products(out: Values, vectors: Values, stack: Values) -> None:
    """Add to out[t] the row vectors[t] times step t's matrix, or times the only one."""
    size = max(BLOCK_ENTRIES // sum(stack.shape[1:]), 1)
    for start in range(0, len(out), size):
        block = slice(start, min(start + size, len(out)))
        if len(stack) == 1:
            out[block] += vectors[block] @ stack[0]
        else:
            out[block] += np.einsum("ti,tij->tj", vectors[block], stack[block])


def add_noise(out: Values, roots: Values, rng: np.random.Generator) -> None:
    """Add to out[t] a draw whose covariance is rootsᵀ·roots at step t."""
    add_products(out, standard_normal((len(out), roots.shape[1]), rng), roots)
