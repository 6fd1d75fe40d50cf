"""Numbers without labels or probability: Cholesky factors and Schur complements."""
