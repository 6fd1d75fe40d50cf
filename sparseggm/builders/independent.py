"""Independent nodes, and independent vectors of them."""

from __future__ import annotations

import numbers
from collections.abc import Iterable

import numpy as np
from scipy import sparse

from sparseggm.builders.null_spaces import single_nodes
from sparseggm.labels import Labels, Node, ProductLabels, as_labels
from sparseggm.labels.arrays import model_labels, paired, square_in_node_order, square_labels
from sparseggm.labels.values import Data, as_floats, shape_of
from sparseggm.laws.information.canonical import CanonicalForm
from sparseggm.laws.information.explicit import Explicit
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.matrix import Symmetric, check_size
from sparseggm.linalg.precision import Determinant, Precision
from sparseggm.linalg.round_off import epsilon_of
from sparseggm.linalg.scalars import Whole, not_negative, whole
from sparseggm.linalg.structure import Structure
from sparseggm.linalg.terms import Factors, Gram, Terms
from sparseggm.linalg.whitening import whiteners
from sparseggm.models.distribution import wrap
from sparseggm.models.graphical import GraphicalModel
from sparseggm.models.information import prior_model


def iid(
    nodes: Whole | Iterable[Node],
    *,
    precision: Data | None = None,
    covariance: Data | None = None,
) -> GraphicalModel:
    """Return independent nodes of mean zero, or an independent vector for each label.

    Parameters
    ----------
    nodes : int or sequence of labels
        Their number, or their labels.
    precision : float, array_like or mapping, optional
        One for all nodes, or one for each. It is 1 by default. A precision of 0 is flat, as for an
        intercept.
    covariance : array_like, optional
        In place of `precision`, the d × d covariance of each label's vector, such as a subject's
        intercept and slope. The nodes are then (label, k), where k is 0..d-1 or a table's column.

    Returns
    -------
    GraphicalModel
        With a diagonal J, or a diagonal block for each vector.

    Raises
    ------
    ValueError
        If a precision is negative, or the covariance is not symmetric and positive definite.

    Examples
    --------
    >>> import sparseggm as sg
    >>> sg.iid(["a", "b"], precision=4.0).variance()
    array([0.25, 0.25])
    >>> sg.iid(["a", "b"], covariance=[[4, 1], [1, 9]]).covariance([("b", 0), ("b", 1)])
    array([[4., 1.],
           [1., 9.]])
    """
    if isinstance(nodes, numbers.Number):
        check_size(n := whole(nodes, "The number of nodes"), n)
        labels = as_labels(model_labels(None, None, precision), n)
    else:
        labels = as_labels(nodes)
    if covariance is not None:
        if precision is not None:
            raise ValueError("Pass precision or covariance, not both.")
        return _vectors(labels, covariance)
    precision = 1.0 if precision is None else paired(precision, nodes, "precision")
    values = labels.align(precision, "precision", scalar=True)
    for node in np.flatnonzero(values < 0)[:1]:
        not_negative(values[node], f"The precision of node {labels[node]!r}")
    flat, steps = values == 0, np.arange(len(labels) + 1, dtype=np.int32)
    J = Symmetric(steps, steps[:-1].copy(), values)
    J = J._replace(data=values.copy()).canonical() if flat.any() else J
    determinant = Determinant(float(np.log(J.data).sum()))
    return prior_model(J, labels, Terms(diagonal=values), single_nodes(flat), determinant)


def _vectors(labels: Labels, covariance: Data) -> GraphicalModel:
    """Return the model with J = I ⊗ WᵀW, where W whitens one vector."""
    if len(shape := shape_of(covariance)) != 2 or not 0 < shape[0] == shape[1]:
        raise ValueError(
            f"covariance must be a square matrix, but has shape {shape}. For nodes that are not "
            "vectors, pass precision=1 / variance."
        )
    parts = as_labels(model_labels(None, square_labels(covariance)), shape[0])
    S = as_floats(square_in_node_order(covariance, parts, "covariance"), "covariance")
    W = whiteners(S[None], epsilon_of(covariance), lambda _: "covariance")[0]
    nodes, count = ProductLabels(labels, parts), len(labels)
    with np.errstate(over="ignore", invalid="ignore"):  # `trusted` refuses that
        block = W.T @ W
    J = Symmetric.trusted(_repeated(block, count))
    # A correlation of zero is no edge, but has a derivative: it stays as a stored zero.
    zeros = None if block.all() else _repeated(1.0 * (block == 0), count)
    precision = Precision(
        J,
        Structure.of(J.pattern, zeros=zeros),
        terms := Terms.of(J.n, Gram(_whitened, W, count)),
        nodes.label,
        determinant=Determinant(2 * count * float(np.log(W.diagonal()).sum())),
    )
    return wrap(Explicit(CanonicalForm(precision, nodes, terms)))


def _whitened(W: Values, count: int) -> Factors:
    return Factors(_repeated(W, count), 1.0)


def _repeated(block: Values, count: int) -> sparse.csr_array:
    """Return I ⊗ block, quickly enough for an optimiser's loop."""
    (rows, columns), size = block.nonzero(), len(block)
    check_size(n := count * size, count * len(rows))
    indptr = np.zeros(n + 1, np.int32)
    np.tile(np.bincount(rows, minlength=size), count).cumsum(out=indptr[1:])
    indices = np.arange(0, n, size, dtype=np.int32).repeat(len(rows))
    indices += np.tile(columns.astype(np.int32), count)
    return sparse.csr_array((np.tile(block[rows, columns], count), indices, indptr), (n, n))
