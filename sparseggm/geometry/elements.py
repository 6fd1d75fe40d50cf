"""The matrices that discretise κ² − Δ, on a mesh or a grid.

Lindgren, Rue and Lindström (2011), appendix A. Mass is lumped at the nodes, on the boundary too.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from sparseggm.lazy import Lazy, once
from sparseggm.linalg.arrays import Indices, Integers, Mask, Values
from sparseggm.linalg.matrix import Symmetric
from sparseggm.linalg.structure import Structure
from sparseggm.linalg.updates import totals


@dataclass(eq=False)
class Elements(Lazy):
    """All that a field on one domain needs, whatever its parameters."""

    mass: Values
    """C: each node's share of the domain."""
    boundary: Values
    """B: each node's share of the boundary."""
    loops: Integers
    """A number that the nodes along one stretch of the boundary share, such as a hole's rim."""
    edges: sparse.csr_array
    """The upper triangle of w, where ∫|∇x|² = Σ wᵢⱼ(xᵢ − xⱼ)². It is negative at obtuse angles."""
    spacing: Values
    """The sides of a typical node's share, one for each dimension."""
    smallest_cell: float

    @once
    def stiffness(self) -> Symmetric:
        """G, with its whole diagonal stored, even where that is zero."""
        w = self.edges + self.edges.T
        G = Symmetric.trusted(sparse.eye_array(len(self.mass), format="csr") - w)
        G.data[G.indices == G.entry_rows()] = w.sum(axis=1)
        return G

    @once
    def diagonal_places(self) -> Integers:
        return np.flatnonzero(self.stiffness.indices == self.stiffness.entry_rows())

    @once
    def structure(self) -> Structure:
        return Structure.of(self.stiffness.pattern)

    @once
    def differences(self) -> sparse.csr_array:
        """E, with a row for each edge, such that G = Eᵀ diag(w) E."""
        ends = np.column_stack(self.edges.tocoo().coords).ravel()
        starts = np.arange(0, len(ends) + 1, 2, dtype=np.int32)
        shape = self.edges.nnz, len(self.mass)
        return sparse.csr_array((np.tile([1.0, -1.0], shape[0]), ends, starts), shape)

    @once
    def rim(self) -> tuple[Integers, Values]:
        """The boundary's nodes, and the perimeter over the area of the hole at each, were it round.

        That is 0 on the outer boundary of each connected piece, which is its longest loop.
        """
        nodes, pieces = np.flatnonzero(self.boundary), _components(self.edges)
        if len(self.spacing) == 1:  # a line has ends, and no holes
            return nodes, np.zeros(len(nodes))
        keys = pieces[nodes] + self.loops[nodes] * np.int64(len(pieces))
        loops = np.unique(keys, return_inverse=True)[1]
        perimeters, longest = np.bincount(loops, self.boundary[nodes])[loops], np.zeros(len(pieces))
        np.maximum.at(longest, pieces[nodes], perimeters)
        # A disc's perimeter over its area is 4π / perimeter. A ball's is about 4π / √surface.
        girths = perimeters ** (1 / (len(self.spacing) - 1))
        return nodes, (perimeters < longest[pieces[nodes]]) * 4 * math.pi / girths


def on_segments(cells: Indices, lengths: Values, n: int) -> Elements:
    """Return the linear elements of a line, a curve or a network. Its loose ends bound it."""
    mass = totals(cells.ravel(), lengths.repeat(2) / 2, n)
    boundary = 1.0 * (np.bincount(cells.ravel(), minlength=n) == 1)
    edges = _upper(cells[:, 0], cells[:, 1], 1 / lengths, n)
    spacing = np.full(1, np.median(lengths))
    return Elements(mass, boundary, np.zeros(n, int), edges, spacing, lengths.min())


def on_triangles(vertices: Values, cells: Indices, areas: Values, smallest: float) -> Elements:
    """Return the linear elements of a plane or a surface. Edges of one triangle alone bound it."""
    n, corners = len(vertices), np.ascontiguousarray(cells.T)
    tails, heads = np.roll(corners, 1, 0), np.roll(corners, -1, 0)
    products = np.zeros(corners.shape)
    for a, b, c in (x[corners] for x in vertices.T):
        products += (b - a) * (c - a), (c - b) * (a - b), (a - c) * (b - c)
    # An edge weighs half the cotangents of the angles that face it. The imaginary part counts them.
    sums = _upper(tails.ravel(), heads.ravel(), (products / (4 * areas) + 1j).ravel(), n)
    rim = np.array(sums.tocoo().coords)[:, sums.data.imag == 1]
    lengths = np.linalg.norm(vertices[rim[0]] - vertices[rim[1]], axis=1)
    boundary = totals(rim.ravel(), np.tile(lengths, 2) / 2, n)
    edges = sums.real.copy()
    edges.eliminate_zeros()
    mass = totals(corners.ravel(), (_voronoi_shares(products) * areas).ravel(), n)
    loops = _components(_upper(rim[0], rim[1], lengths, n))
    return Elements(mass, boundary, loops, edges, np.full(2, np.median(mass) ** 0.5), smallest)


def _voronoi_shares(products: Values) -> Values:
    """Return the share of a triangle that is nearest each corner, given its sides' dot products.

    An obtuse angle counts as a right one: the mixed areas of Meyer, Desbrun, Schröder and Barr
    (2003). Unlike thirds, they do not depend on which diagonal cuts a rectangle.
    """
    a, b, c = products.clip(0)
    facing = np.array([b * c, c * a, a * b])  # the orthocentre's barycentric coordinates
    return (1 + facing / facing.sum(axis=0)) / 4


def on_grid(kept: Mask, spacing: Values) -> Elements:
    """Return the finite volumes of the cells that are `kept`. Faces of one alone bound them."""
    n, volume = int(np.count_nonzero(kept)), spacing.prod()
    node = (np.cumsum(kept, dtype=np.int32) - 1).reshape(kept.shape)
    edges, exposed = sparse.csr_array((n, n)), np.zeros(n)
    for axis, step in enumerate(spacing):
        inside, number = np.moveaxis(kept, axis, 0), np.moveaxis(node, axis, 0)
        linked = inside[:-1] & inside[1:]
        i, j = number[:-1][linked], number[1:][linked]
        edges += _upper(i, j, np.full(len(i), volume / step**2), n)
        faces = 2 - np.bincount(np.append(i, j), minlength=n)
        # Faces add as vectors, so that a staircase has the length of the slope that it stands for.
        exposed = np.hypot(exposed, faces * volume / step)
    return Elements(np.full(n, volume), exposed, _bordered(kept), edges, spacing, spacing.min())


def _bordered(kept: Mask) -> Integers:
    """Number the gap in the mask, or the outside, that each kept cell borders."""
    if kept.all():
        return np.zeros(kept.size, int)
    from scipy import ndimage

    gaps = ndimage.label(np.pad(~kept, 1, constant_values=True), np.ones((3,) * kept.ndim))[0]
    return ndimage.maximum_filter(gaps, 3)[np.pad(kept, 1)]


def _components(edges: sparse.csr_array) -> Indices:
    return csgraph.connected_components(edges, directed=False)[1]


def _upper(i: Indices, j: Indices, weights: np.ndarray, n: int) -> sparse.csr_array:
    """Add up weights on the edges between i and j."""
    return sparse.csr_array((weights, (np.minimum(i, j), np.maximum(i, j))), (n, n))
