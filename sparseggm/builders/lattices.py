"""Smoothness priors on grids."""

from __future__ import annotations

import math
from collections.abc import Sequence
from math import comb

import numpy as np
from numpy.typing import ArrayLike

from sparseggm.builders.cells import grid_shape, labelled_cells
from sparseggm.builders.null_spaces import levels, piece_numbers, polynomials
from sparseggm.builders.squares import laplacian_power, uniform
from sparseggm.builders.stencils import miniature, scaled_power, shifted_laplacian, stretched
from sparseggm.labels import GridLabels, Labels
from sparseggm.linalg.arrays import Mask
from sparseggm.linalg.matrix import Symmetric
from sparseggm.linalg.precision import Determinant, Precision
from sparseggm.linalg.scalars import Whole, not_negative, positive, whole
from sparseggm.linalg.structure import Structure
from sparseggm.linalg.terms import Gram, Terms, edge_differences
from sparseggm.models.graphical import GraphicalModel
from sparseggm.models.information import prior_model


def grid(
    shape: Whole | Sequence[Whole],
    *,
    precision: float = 1.0,
    diagonal: float = 0.0,
    order: Whole = 1,
    mask: ArrayLike | None = None,
    periodic: bool | Sequence[bool] = False,
) -> GraphicalModel:
    """Return a smooth field with J = precision·(Laplacian + diagonal·I)^order, in any dimension.

    For a field with a range and a standard deviation in your own units, use `matern`.

    Parameters
    ----------
    shape : int or sequence of int
        The number of cells along each axis.
    precision : float, default 1
        A positive factor on J.
    diagonal : float, default 0
        Pulls the field toward zero. Without it the level of each connected piece is free, so the
        model is improper until it is observed or constrained.
    order : int, default 1
        Order 1 penalises the differences between neighbours, and higher orders are smoother. Order
        2 is the squared Laplacian with free edges. It is no thin plate: it penalises a slope at
        the edges, so it does not reproduce planes.
    mask : array_like of bool, optional
        An array of `shape` in which True keeps a cell. Only kept cells are neighbours. If it
        has labels, as a DataArray does, labelled data are matched to those.
    periodic : bool or sequence of bool, default False
        Whether the ends of an axis are neighbours: one flag, or one for each axis.

    Returns
    -------
    GraphicalModel
        With h = 0. Its nodes are the cells' index tuples, in C order.

    References
    ----------
    .. [1] F. Lindgren, H. Rue and J. Lindström, "An explicit link between Gaussian fields and
       Gaussian Markov random fields: the stochastic partial differential equation approach",
       Journal of the Royal Statistical Society B 73, 2011.

    Examples
    --------
    >>> import sparseggm as sg
    >>> field = sg.grid((2, 3)).observe({(0, 0): 1.0, (1, 2): 1.0}, noise_variance=0.1)
    >>> field.to_array(field.mean()).round(6)
    array([[1., 1., 1.],
           [1., 1., 1.]])
    """
    sizes, precision = grid_shape(shape), positive(precision, "precision")
    diagonal, order = not_negative(diagonal, "diagonal"), whole(order, "order", 1)
    wraps = _wraps(periodic, len(sizes))
    kept, axes = (
        (np.ones(miniature(sizes, order), bool), [])
        if mask is None
        else labelled_cells(mask, sizes)
    )
    nodes: Labels = (cells := GridLabels(sizes, wraps, axes))
    L = shifted_laplacian(kept, wraps, diagonal, precision if order == 1 else 1.0)
    J = L if order == 1 else scaled_power(L, np.ones(L.n), order, precision)
    if mask is None:
        J = stretched(J, sizes, order)
    else:
        nodes = cells.masked(np.flatnonzero(kept))
    null_space = None
    if not diagonal:
        null_space = polynomials(J.n, 1) if mask is None else levels(piece_numbers(L))
    if order == 1:
        terms = Terms.of(
            J.n, Gram(edge_differences, J), diagonal=uniform(precision * diagonal, J.n)
        )
        return prior_model(J, nodes, terms, null_space)
    L = stretched(L, sizes, order) if mask is None else L
    structure = Structure.of(L.pattern, null_space)
    root = Precision(L, structure, _binomial_terms(L, diagonal, 1, 1.0))
    determinant = Determinant(structure.rank * math.log(precision), [(order, root)])
    terms = _binomial_terms(L, diagonal, order, precision)
    return prior_model(J, nodes, terms, null_space, determinant)


def _binomial_terms(L: Symmetric, diagonal: float, order: int, precision: float) -> Terms:
    """Return precision·(Laplacian + diagonal·I)^order, with a term for each power of the first."""
    weights = [precision * comb(order, k) * diagonal ** (order - k) for k in range(order + 1)]
    grams = [
        Gram(laplacian_power, L, k, weight) for k, weight in enumerate(weights) if k and weight
    ]
    return Terms.of(L.n, *grams, diagonal=uniform(weights[0], L.n))


def _wraps(periodic: bool | Sequence[bool], axes: int) -> Mask:
    flags = np.asarray(periodic)
    if flags.dtype != bool or flags.shape not in ((), (axes,)):
        raise ValueError(f"periodic must be True, False or {axes} such flags, not {periodic!r}.")
    return np.full(axes, flags)
