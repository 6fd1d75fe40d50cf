"""Smoothness priors on grids and chains."""

from __future__ import annotations

import math
from collections.abc import Sequence
from math import comb

import numpy as np
from numpy.typing import ArrayLike

from sparseggm.builders.cells import grid_shape, labelled_cells
from sparseggm.builders.null_spaces import levels, piece_numbers, polynomials
from sparseggm.builders.parameters import not_negative, positive, whole
from sparseggm.builders.squares import edge_differences, laplacian_power, moving_sums
from sparseggm.builders.stencils import (
    miniature,
    power,
    shifted_differences,
    shifted_laplacian,
    stretched,
)
from sparseggm.labels import GridLabels, Labels, as_labels
from sparseggm.linalg.arrays import Mask, Values
from sparseggm.linalg.matrix import Symmetric
from sparseggm.linalg.precision import Determinant, Precision
from sparseggm.linalg.structure import Structure
from sparseggm.linalg.terms import Gram, Terms
from sparseggm.models.graphical import GraphicalModel
from sparseggm.models.information import prior_model


def grid(
    shape: int | Sequence[int],
    *,
    precision: float = 1.0,
    diagonal: float = 0.0,
    order: int = 1,
    mask: ArrayLike | None = None,
    periodic: bool | Sequence[bool] = False,
) -> GraphicalModel:
    """Return a smooth field with J = precision·(Laplacian + diagonal·I)^order, in any dimension.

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
        2 is the squared Laplacian with free edges. It penalises a slope at the edges, so it does
        not reproduce planes.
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
    J = L if order == 1 else power(L, len(sizes), order, precision)
    if mask is None:
        J = stretched(J, sizes, order)
    else:
        nodes = cells.masked(np.flatnonzero(kept))
    null_space = None
    if not diagonal:
        null_space = polynomials(J.n, 1) if mask is None else levels(piece_numbers(L))
    if order == 1:
        terms = Terms.of(J.n, Gram(edge_differences, J), diagonal=_all(precision * diagonal, J.n))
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
    return Terms.of(L.n, *grams, diagonal=_all(weights[0], L.n))


def _all(value: float, n: int) -> Values | None:
    return np.broadcast_to(value, n) if value else None


def chain(
    n: int, *, precision: float = 1.0, diagonal: float = 0.0, order: int = 1
) -> GraphicalModel:
    """Return a random walk with J = precision·(DᵀD + diagonal·I), D the order-th difference.

    Parameters
    ----------
    n : int
        The number of steps, which are equally spaced.
    precision : float, default 1
        A positive factor on J.
    diagonal : float, default 0
        Pulls the walk toward zero. Without it polynomials of degree below `order` are free, so the
        model is improper until it is observed or constrained.
    order : int, default 1
        Which difference is white noise. Order 2 leaves straight lines free.

    Returns
    -------
    GraphicalModel
        With h = 0, on the nodes 0..n-1.

    References
    ----------
    .. [1] H. Rue and L. Held, Gaussian Markov Random Fields: Theory and Applications,
       Chapman & Hall/CRC, 2005, chapter 3.

    Examples
    --------
    >>> import sparseggm as sg
    >>> sg.chain(4, order=2).condition({0: 0.0, 3: 6.0}).mean().round(6)
    array([2., 4.])
    """
    n, precision = whole(n, "n"), positive(precision, "precision")
    diagonal, order = not_negative(diagonal, "diagonal"), whole(order, "order", 1)
    small = shifted_differences(miniature((n,), order)[0], order, diagonal, precision)
    J, nodes = stretched(small, (n,), order), as_labels(None, n)
    stencil = np.diff(np.eye(min(order, n) + 1), min(order, n), axis=0)[0]
    terms = Terms.of(
        n, Gram(moving_sums, n, stencil, precision), diagonal=_all(precision * diagonal, n)
    )
    if diagonal:
        return prior_model(J, nodes, terms)
    determinant = None
    if n > order:  # det DDᵀ has a closed form, while a factor loses digits as n^(2·order)
        logs = (math.log(comb(n + j, 2 * j + 1)) - math.log(comb(2 * j, j)) for j in range(order))
        determinant = Determinant((n - order) * math.log(precision) + sum(logs))
    return prior_model(J, nodes, terms, polynomials(n, order), determinant)


def _wraps(periodic: bool | Sequence[bool], axes: int) -> Mask:
    flags = np.asarray(periodic)
    if flags.dtype != bool or flags.shape not in ((), (axes,)):
        raise ValueError(f"periodic must be True, False or {axes} such flags, not {periodic!r}.")
    return np.full(axes, flags)
