"""Matérn fields in the user's units, as solutions of (κ² − Δ)^(α/2) x = white noise."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special

from sparseggm.builders.cells import grid_shape, labelled_cells, per_axis, spaced
from sparseggm.builders.stencils import scaled_power
from sparseggm.geometry.elements import Elements, on_grid
from sparseggm.geometry.mesh import Mesh
from sparseggm.labels import GridLabels, Labels
from sparseggm.labels.places import MeshLabels
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.matrix import check_size
from sparseggm.linalg.precision import Determinant, Precision
from sparseggm.linalg.recent import recall
from sparseggm.linalg.scalars import Whole, positive, real
from sparseggm.linalg.terms import Factors, Gram, Terms
from sparseggm.models.graphical import GraphicalModel
from sparseggm.models.information import prior_model

# β in the boundary condition ∂x/∂n + βκx = 0, for each dimension and α. Each keeps the standard
# deviation as close as it can to its target over a box, for ranges from 6 cells to its side.
ROBIN = {
    1: {1: 1.0, 2: 0.5, 3: 0.37, 4: 0.3},
    2: {2: 0.69, 3: 0.45, 4: 0.35},
    3: {2: 1.4, 3: 0.7, 4: 0.5},
}
# The trapezoid rule on these gives the variance of a lattice.
LOG_TIMES = np.linspace(-44, 4, 121)
GRID_BYTES = 300  # that the elements of a grid hold for each cell


def matern(
    domain: Mesh | Whole | Sequence[Whole],
    *,
    range: float,
    std: float = 1.0,
    smoothness: float | None = None,
    spacing: ArrayLike = 1.0,
    origin: ArrayLike = 0.0,
    mask: ArrayLike | None = None,
) -> GraphicalModel:
    """Return a field with approximately the Matérn covariance, on a grid or a mesh.

    The covariance at distance r is std²·2^(1−ν)/Γ(ν)·(κr)^ν·K_ν(κr), with κ = √(8ν)/range. The
    field solves a stochastic differential equation by finite elements [1]_, and a Robin boundary
    condition keeps its variance even up to the edges. In 2-D at the default smoothness, each
    standard deviation is within 10% of `std` on a full grid, or a convex mesh without sharp
    corners, for ranges from 6 cells to the shorter side. docs/fields.md gives the other errors.

    Parameters
    ----------
    domain : Mesh, int or sequence of int
        A mesh, or the number of cells along each of a grid's one, two or three axes.
    range : float
        The distance at which the correlation falls to about 0.14, in the domain's units.
    std : float, default 1
        The standard deviation at each node.
    smoothness : float, optional
        The ν above. In d dimensions ν + d/2 must be a whole number, up to 4. By default it is 2:
        ν is 1.5 on a line, 1 in the plane or on a surface, and 0.5 in space.
    spacing : float or sequence of float, default 1
        The distance between a grid's cells: one for all axes, or one for each.
    origin : float or sequence of float, default 0
        The least coordinates of a grid's cells, which are those of their centres.
    mask : array_like of bool, optional
        An array of the grid's shape in which True keeps a cell. The others are outside the domain.

    Returns
    -------
    GraphicalModel
        With h = 0. Its nodes are the numbers of the vertices, or the cells' index tuples.

    Raises
    ------
    ValueError
        If the smoothness is not available, or the range is under the smallest cell.

    References
    ----------
    .. [1] F. Lindgren, H. Rue and J. Lindström, "An explicit link between Gaussian fields and
       Gaussian Markov random fields: the stochastic partial differential equation approach",
       Journal of the Royal Statistical Society B 73, 2011.

    Examples
    --------
    >>> import sparseggm as sg
    >>> field = sg.matern((40, 60), range=500, std=2.0, spacing=25)
    >>> round(field.std((20, 30)), 2)
    2.0
    """
    range, std = positive(range, "range"), positive(std, "std")
    if not isinstance(domain, Mesh):
        nodes, elements = _grid(domain, spacing, origin, mask)
    elif mask is None and np.all(np.equal(spacing, 1)) and not np.any(origin):
        nodes, elements = MeshLabels(domain), domain._elements
    else:
        raise ValueError("spacing, origin and mask describe a grid. A Mesh has its own vertices.")
    if range < elements.smallest_cell:
        raise ValueError(
            f"range = {range:g} is under the smallest cell, of {elements.smallest_cell:g}, so the "
            "field cannot be resolved. Give it in the domain's units, or use smaller cells."
        )
    return _field(elements, nodes, _power(smoothness, len(elements.spacing)), range, std)


@np.errstate(all="ignore")  # `scaled_power` reports an overflow
def _field(
    elements: Elements, nodes: Labels, alpha: int, range: float, std: float
) -> GraphicalModel:
    """Return the model with J = scale·K(C⁻¹K)^(α−1), where κ²K = κ²C + βκB + G."""
    d, C, G = len(elements.spacing), elements.mass, elements.stiffness
    kappa = np.sqrt(8 * (alpha - d / 2)) / range
    scale = _lattice_variance(kappa, elements.spacing, alpha) / std / std
    # The Robin term is βB/κ. Round a hole of curvature c ≫ κ it falls to B/c, the hole's own
    # area, so that the hole absorbs no more than the field in it would have.
    diagonal, (rim, curvature) = C.copy(), elements.rim
    diagonal[rim] += elements.boundary[rim] / np.hypot(kappa / ROBIN[d][alpha], curvature)
    K = G._replace(data=G.data / kappa**2)
    K.data[elements.diagonal_places] += diagonal
    J = scaled_power(K, 1 / C, alpha, scale)
    stiffness = Gram(Factors, elements.differences, elements.edges.data / kappa**2)
    operator = Precision(K, elements.structure, Terms.of(K.n, stiffness, diagonal=diagonal))
    constant = K.n * np.log(scale) - (alpha - 1) * np.log(C).sum()
    terms = Terms.of(K.n, Gram(_squares, operator, C, alpha, scale))
    return prior_model(J, nodes, terms, None, Determinant(float(constant), [(alpha, operator)]))


def _lattice_variance(kappa: float, spacing: Values, alpha: int) -> float:
    """Return the variance at scale 1 on an endless lattice, which exceeds the continuum's.

    (1 − Δ/κ²)^−α is ∫ t^(α−1) e^−t e^(tΔ/κ²) dt / Γ(α), and the heat kernel factorises by axis.
    """
    t, h = np.exp(LOG_TIMES), spacing[:, None]
    kernel = (special.i0e(2 * t / (kappa * h) ** 2) / h).prod(axis=0)
    return (t**alpha * np.exp(-t)) @ kernel * (LOG_TIMES[1] - LOG_TIMES[0]) / math.gamma(alpha)


def _squares(operator: Precision, C: Values, alpha: int, scale: float) -> Factors:
    """Return J as DᵀWD. At even α, Dx is the white noise that drives the field."""
    indptr, indices, data = operator.J
    K = sparse.csr_array((data, indices, indptr), (len(C), len(C)))
    D, weights = K, 1 / C
    if alpha % 2:
        D, W = operator.factors()
        weights = W.diagonal()
    for _ in range((alpha - 1) // 2):
        D = D @ sparse.diags_array(1 / C) @ K
    return Factors(D, scale * weights)


def _power(smoothness: float | None, d: int) -> int:
    """Return α = ν + d/2."""
    alpha = 2 if smoothness is None else real(smoothness, "smoothness") + d / 2
    if alpha not in ROBIN[d]:
        choices = ", ".join(f"{power - d / 2:g}" for power in ROBIN[d])
        raise ValueError(
            f"smoothness = {smoothness} is not available in {d}-D, where smoothness + {d / 2:g} "
            f"must be a whole number. Choose from {choices}."
        )
    return int(alpha)


def _grid(
    shape: Whole | Sequence[Whole], spacing: ArrayLike, origin: ArrayLike, mask: ArrayLike | None
) -> tuple[Labels, Elements]:
    if np.asarray(shape).ndim > 1:
        raise TypeError(
            "domain must be a Mesh or a grid's shape. For points, call sg.mesh first. For a "
            "raster, pass its shape, spacing and origin."
        )
    if len(sizes := grid_shape(shape)) not in ROBIN:
        raise ValueError(f"matern takes a grid of 1, 2 or 3 axes, but the shape is {sizes}.")
    if min(per_axis(spacing, len(sizes), "spacing", real)) < 0:
        raise ValueError(
            f"spacing must be positive, but is {spacing!r}. For a north-up raster, pass the size "
            "of its cells, and its least coordinates as the origin."
        )
    steps = per_axis(spacing, len(sizes), "spacing", positive)
    starts = per_axis(origin, len(sizes), "origin", real)
    kept, axes = (None, []) if mask is None else labelled_cells(mask, sizes)
    cells = GridLabels(sizes, (), map(spaced, GridLabels(sizes, (), axes).axes, starts, steps))

    def build() -> Elements:
        check_size(len(cells), len(cells) * GRID_BYTES // 12)
        return on_grid(np.ones(sizes, bool) if kept is None else kept, np.array(steps))

    key = "grid elements", sizes, steps, None if kept is None else kept.copy()
    nodes = cells if kept is None else cells.masked(np.flatnonzero(kept))
    return nodes, recall(key, build, GRID_BYTES * len(nodes))
