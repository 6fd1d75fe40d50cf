"""Numbers without labels or probability: Cholesky factors and Schur complements."""

from sparseggm.linalg.blocks import block_inverse, inversion_lemma
from sparseggm.linalg.cholesky import cholesky
from sparseggm.linalg.schur import schur_complement

__all__ = ["block_inverse", "cholesky", "inversion_lemma", "schur_complement"]
