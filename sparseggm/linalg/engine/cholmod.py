"""CHOLMOD, through scikit-sparse 0.4 or 0.5, as another way to fill in our panels.

Chen, Davis, Hager and Rajamanickam, "Algorithm 887: CHOLMOD" (2008).
"""

import re
from types import ModuleType

import numpy as np
import scipy.sparse as sp

from sparseggm import memory, threads
from sparseggm.errors import import_extra
from sparseggm.kernels.cholesky.conversions import unpack_columns
from sparseggm.linalg.engine.cholesky_factor import PivotError
from sparseggm.linalg.engine.tasks import Panels
from sparseggm.linalg.matrix import Symmetric
from sparseggm.structure.fronts import Plan

COPIES = 4  # CHOLMOD's factor, its columns with their indices in two copies, and our panels


def cholmod_panels(matrix: Symmetric, plan: Plan) -> list[Panels]:
    """Have CHOLMOD factorise J in the plan's order."""
    cholmod = import_extra("sksparse.cholmod", "scikit-sparse")
    memory.require(COPIES * plan.bytes, "CHOLMOD's factor")
    lower = sp.csc_matrix(sp.tril(matrix.submatrix(plan.order).to_scipy()))
    if plan.bytes > 2**31:  # its int32 interface would overflow
        lower.indptr, lower.indices = lower.indptr.astype(np.int64), lower.indices.astype(np.int64)
    try:
        with threads.safe_blas(int(plan.fronts["size"].max(initial=0))):
            L = _factorise(cholmod, lower)
    except cholmod.CholmodNotPositiveDefiniteError as error:
        # 0.4 has an attribute for the column. 0.5 has it in the message, unless J is all zero.
        named = re.search(r"column (\d+)", str(error))
        column = getattr(error, "column", int(named[1]) if named else 0)
        raise PivotError(plan.order[column]) from None
    L.sort_indices()
    columns = L.indptr.astype(np.int64), np.require(L.indices, np.int32), L.data
    logs, rows = np.log(L.diagonal()), plan.rows_below()
    panels = []
    for subtree in plan.subtrees:
        values = np.zeros(subtree.panel_size)
        if not unpack_columns(plan.fronts[subtree.span], rows, values, *columns):
            raise RuntimeError("CHOLMOD's factor does not have the predicted pattern.")
        panels.append(Panels(subtree, values, 2 * float(logs[subtree.columns].sum())))
    return panels


def _factorise(cholmod: ModuleType, lower: sp.csc_matrix) -> sp.csc_array | sp.csc_matrix:
    # Supernodal, because the simplicial LDLᵀ accepts indefinite matrices.
    if hasattr(cholmod, "cho_factor"):
        options = {"lower": True, "order": "natural", "supernodal_mode": "supernodal"}
        return cholmod.cho_factor(sp.csc_array(lower), **options).get_factor()
    use_long = lower.indices.dtype == np.int64
    return cholmod.cholesky(
        lower, mode="supernodal", ordering_method="natural", use_long=use_long
    ).L()
