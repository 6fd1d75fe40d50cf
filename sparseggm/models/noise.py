"""The noise of observations: independent, or correlated within blocks of consecutive rows."""

import numpy as np
import scipy.sparse as sp

from sparseggm.labels import Labels, Nodes
from sparseggm.labels.arrays import MatrixLike, row_name
from sparseggm.labels.matching import BY_POSITION
from sparseggm.labels.values import Data, as_floats, axes_of, shape_of
from sparseggm.laws.information.observations import Observations
from sparseggm.linalg.equations.rows import choose_storage
from sparseggm.linalg.round_off import epsilon_of
from sparseggm.linalg.whitening import whiteners
from sparseggm.models.observations import NOISE, checked_noise, read_rows, read_with_places

NAME = "noise_covariance"


def read_data(
    labels: Labels,
    y: Data,
    H: MatrixLike | None,
    nodes: Nodes,
    variance: Data | None,
    covariance: Data | None,
) -> Observations:
    """Check the arguments of `observe`, and return rows whose noises are independent."""
    if variance is not None and covariance is None:
        rows = read_rows(labels, y, H, nodes, {NOISE: variance})
        return rows.with_noise(checked_noise(rows, rows.columns[NOISE]))
    if covariance is not None and variance is None:
        return _decorrelated(labels, y, H, nodes, covariance)
    raise TypeError(f"Pass noise_variance or {NAME}{'' if variance is None else ', not both'}.")


def _decorrelated(
    labels: Labels, y: Data, H: MatrixLike | None, nodes: Nodes, covariance: Data
) -> Observations:
    """With R = LDLᵀ and L unit triangular, L⁻¹y has the independent noises D, and y's density."""
    if sp.issparse(covariance):
        raise TypeError(f"{NAME} is sparse. Pass its diagonal blocks, as an array (k, d, d).")
    R = as_floats(covariance, NAME)
    if R.ndim not in (2, 3) or not 0 < (d := R.shape[-1]) == R.shape[-2]:
        raise ValueError(
            f"{NAME} has shape {R.shape}, but must be (k, d, d) for k blocks of d rows, or (d, d) "
            "for blocks that are all alike."
        )
    if any(axis is not None and not axis.is_default for axis in axes_of(covariance)):
        raise ValueError(f"{NAME} has labels, but its blocks follow the rows. {BY_POSITION}")
    if (H is not None or nodes is not None) and not axes_of(y) and shape_of(y)[1:] == (d,):
        y = as_floats(y, "y").ravel()  # a row for each block
    rows, places = read_with_places(labels, y, H, nodes, {})
    count, spare = divmod(rows.total, d)
    if spare or R.shape[:-2] not in ((), (count,)):
        raise ValueError(f"{NAME} has shape {R.shape}, which does not cover {rows.total:,} rows.")
    if axes_of(y) and (places != rows.kept).any():
        raise ValueError(
            f"{NAME} is ambiguous: its blocks go by position, and y is reordered by its labels. "
            "Put y in order first, with NaN where it is missing."
        )

    def title(k: int) -> str:
        return NAME if R.ndim == 2 else f"{NAME}[{k}], from row {row_name(k * d, rows.axis)},"

    # A missing row is made independent of the others, which leaves them their marginal.
    seen = np.bincount(rows.kept, minlength=rows.total).reshape(count, d) > 0
    stack = np.where(seen[:, None] & seen[..., None], R, np.eye(d))
    W = whiteners(stack, epsilon_of(covariance), title)
    scale = W.diagonal(axis1=1, axis2=2)
    blocks = W / scale[..., None], np.arange(count), np.arange(count + 1)
    T = sp.bsr_array(blocks, shape=(rows.total, rows.total)).tocsr()
    T = T if seen.all() else T[rows.kept][:, rows.kept]
    T.eliminate_zeros()
    data = rows.with_noise(checked_noise(rows, np.square(1 / scale[seen])))
    if sp.issparse(TH := T @ data.matrix()):
        TH.sort_indices()
    return data._replace(y=T @ data.y, indices=data.indices[:0], H=choose_storage(TH))
