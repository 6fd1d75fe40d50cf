"""Numbers without labels or probability: Cholesky factors and Schur complements."""

from sparseggm.linalg.blocks import block_inverse as block_inverse
from sparseggm.linalg.blocks import inversion_lemma as inversion_lemma
from sparseggm.linalg.cholesky import cholesky as cholesky
from sparseggm.linalg.schur import schur_complement as schur_complement
