"""What graphical and constrained models share: everything but the graph."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, Self, cast

import scipy.sparse as sp

from sparseggm.labels import GridLabels, Labels, Nodes
from sparseggm.labels.arrays import (
    MatrixLike,
    as_rows,
    node_columns,
    per_row,
    row_labels,
    square_in_node_order,
)
from sparseggm.labels.composite import Name
from sparseggm.labels.values import Data
from sparseggm.laws.information.canonical import CanonicalForm
from sparseggm.laws.information.explicit import Explicit
from sparseggm.laws.information.law import InformationLaw
from sparseggm.linalg.arrays import NO_VALUES, Values, read_only
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.rows import sparse
from sparseggm.linalg.matrix import Symmetric, checked, stored_zeros
from sparseggm.linalg.precision import Determinant, Precision
from sparseggm.linalg.structure import Structure
from sparseggm.linalg.terms import Terms
from sparseggm.models.distribution import Distribution, wrap
from sparseggm.models.observations import read_observations

if TYPE_CHECKING:
    from sparseggm import ConstrainedModel, Gaussian, GraphicalModel
    from sparseggm.models.design import Term


class Elimination(NamedTuple):
    """What factorising a model will take, from its pattern alone."""

    order: Labels
    """The nodes, in the order of their elimination."""
    nnz: int
    """The entries of the Cholesky factor, with no padding."""
    flops: float
    width: int
    bytes: int
    method: str
    """How the order was found, which tells what "auto" chose."""


class InformationModel(Distribution):
    """p(x) ∝ exp(hᵀx − xᵀJx/2) with a sparse J, perhaps on a surface Ax = b."""

    _law: InformationLaw

    @property
    def _precision(self) -> Precision:
        return self._law.canonical.precision

    @property
    def J(self) -> sp.csc_array:
        """The precision matrix, read-only. Densely observed rows are added in only on request."""
        return self._precision.matrix.to_scipy()

    @property
    def h(self) -> Values:
        """The potential vector, read-only. Without constraints, it is J times the mean."""
        return read_only(self._law.canonical.full_h)

    @property
    def null_space(self) -> sp.csc_array | None:
        """An n × k basis for J's declared flat directions, or None if there are none."""
        basis = self._precision.structure.null_space
        return basis.rows.T.copy() if basis else None

    @property
    def constraints(self) -> tuple[sp.csr_array, Values] | None:
        """Independent A and b that say what the constraints say, or None if there are none."""
        if self._law.form == "graphical":
            return None
        A, b = self._law.constraints()
        return (sparse(A).copy(), b.copy()) if len(b) else None

    def logdet(self) -> float:
        """Return log det J: over its nonzero eigenvalues if improper, on Ax = b if constrained.

        >>> from sparseggm import GraphicalModel
        >>> round(GraphicalModel([[2, -1], [-1, 2]]).logdet(), 6)  # log 3
        1.098612
        """
        return self._law.logdet()

    def observe(
        self, y: Data, H: MatrixLike | None = None, *, nodes: Nodes = None, noise_variance: Data
    ) -> Self:
        """Return the posterior given y = Hx + noise, or y = x[nodes] + noise, or y = x + noise.

        That is J + HᵀR⁻¹H and h + HᵀR⁻¹y, where R is diagonal and holds `noise_variance`: one
        number, or one per observation. NaN and masked entries of y are missing, y may be
        grid-shaped, and a node may be observed more than once. Dense rows of H go through the
        Woodbury identity, so they cost a solve each and no fill. An observation with no noise is a
        constraint, and makes the result a constrained model.

        >>> from sparseggm import GraphicalModel
        >>> prior = GraphicalModel([[1, 0], [0, 1]])
        >>> prior.observe([4.0, float("nan")], noise_variance=1 / 3).mean()
        array([3., 0.])
        """
        data = read_observations(self._nodes, y, H, nodes, noise_variance)
        return cast(Self, wrap(self._law.observe(data)))

    def log_evidence(
        self, y: Data, H: MatrixLike | None = None, *, nodes: Nodes = None, noise_variance: Data
    ) -> float:
        """Return log p(y), for the same arguments as `observe`.

        An improper prior is normalised by its pseudo-determinant; the posterior must be proper.

        >>> from sparseggm import GraphicalModel
        >>> round(GraphicalModel([[2]]).log_evidence([0.0], noise_variance=0.5), 4)  # N(0; 0, 1)
        -0.9189
        """
        return self._law.log_evidence(read_observations(self._nodes, y, H, nodes, noise_variance))

    def constrain(self, A: MatrixLike, b: Data | None = None) -> ConstrainedModel:
        """Return the model given that Ax = b exactly. b is zero by default.

        J need be positive definite only on that surface, and rows of A may be redundant.

        >>> from sparseggm import GraphicalModel
        >>> GraphicalModel([[1, -1], [-1, 1]]).constrain([1, 1], 4).mean()
        array([2., 2.])
        """
        rows, _ = as_rows(A, self._nodes, "A")
        b = per_row(0.0 if b is None else b, rows.shape[0], "b", row_labels(A, self._nodes, "A"))
        return cast("ConstrainedModel", wrap(self._law.constrain(rows, b)))

    @property
    def elimination(self) -> Elimination:
        """The order, fill, flops, width and memory of the factorisation, without doing it.

        >>> from sparseggm import GraphicalModel
        >>> star = [[2, -1, -1], [-1, 2, 0], [-1, 0, 2]]
        >>> GraphicalModel(star, ordering=[0, 1, 2]).elimination.nnz  # the hub first fills in
        6
        """
        order, cost = self._precision.elimination()
        nnz = cost.nnz + len(order) - cost.pattern.n  # a substituted node counts as one entry
        return Elimination(
            self._nodes.take(order), nnz, cost.flops, cost.width, cost.bytes, cost.method
        )

    def with_parameters(
        self, J: MatrixLike | None = None, h: Data | None = None, *, mean: Data | None = None
    ) -> Self:
        """Return a model on the same nodes, which reuses the analysis, or the factor if J is kept.

        A new J needs h or mean, unless h is zero. It keeps the flat directions that it shares.

        >>> from sparseggm import GraphicalModel
        >>> GraphicalModel([[2, -1], [-1, 2]]).with_parameters(h=[3, 0]).mean()
        array([2., 1.])
        """
        precision = self._precision
        if h is None and mean is None:
            if J is None:
                return self
            if self._law.canonical.full_h.any():
                raise ValueError(
                    "A new J needs h or mean, because keeping one would change the other. "
                    "Pass h=model.h or mean=model.mean()."
                )
        if J is not None:
            matrix = read_matrix(J, self._nodes)
            precision = precision.with_matrix(matrix, stored_zeros(J, matrix))
        law = with_linear_term(precision, self._nodes, h, mean, self._law.canonical.b)
        return cast(Self, wrap(law))

    def edge_covariance(self) -> sp.csc_array:
        """Return the covariances on J's pattern and the diagonal: the gradient of `logdet`.

        The pattern includes the zeros that J was given with, if it stored any.

        >>> from sparseggm import GraphicalModel
        >>> GraphicalModel([[2, -1, 0], [-1, 2, -1], [0, -1, 2]]).edge_covariance().toarray()
        array([[0.75, 0.5 , 0.  ],
               [0.5 , 1.  , 0.5 ],
               [0.  , 0.5 , 0.75]])
        """
        return self._precision.edge_covariance()

    def design(self, terms: Mapping[Name, Term]) -> sp.csr_array:
        """Return the sparse H that adds up a term for each named block of a joined model.

        A 2-D term holds coefficients, with a column per node of its block. A 1-D term holds one
        of the block's labels per row. See `join` for an example.
        """
        from sparseggm.models.design import design

        return design(self._nodes, terms)

    def to_array(self, values: Data) -> Values:
        """Lay out one value per node on the model's grid, with NaN where there is no node.

        Leading axes, such as that of several samples, are kept.
        """
        nodes, layout = self._nodes, self._nodes.layout
        if len(layout.axes) == 1 and not isinstance(nodes, GridLabels):
            raise ValueError("to_array needs a grid model, such as sg.grid or sg.kron makes.")
        flat = node_columns(values, nodes, "values")
        if flat.shape[-1:] != (len(nodes),):
            raise ValueError(
                f"values has shape {flat.shape}, but needs one value per node: {len(nodes)}."
            )
        return layout.scatter(flat)

    def to_gaussian(self) -> Gaussian:
        """Return the covariance form, which is dense."""
        from sparseggm.laws.conversions import information_to_covariance

        return wrap(information_to_covariance(self._law))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._law.summary()}>"


def prior_model(
    J: Symmetric,
    nodes: Labels,
    terms: Terms,
    null_space: Basis | None = None,
    determinant: Determinant | None = None,
) -> GraphicalModel:
    """Return the model with h = 0, for a J of our own making that is the sum of these terms."""
    structure = Structure.of(J.pattern, null_space)
    precision = Precision(J, structure, terms, nodes.label, determinant=determinant)
    return wrap(Explicit(CanonicalForm(precision, nodes, terms)))


def canonical_form_of(model: object, name: str) -> CanonicalForm:
    """Return the canonical form of a model in any form."""
    if isinstance(model, InformationModel):
        return model._law.canonical
    if isinstance(model, Distribution) and hasattr(model, "to_model"):
        return canonical_form_of(model.to_model(), name)
    raise TypeError(f"{name} must be a model, not {type(model).__name__}.")


def read_matrix(J: MatrixLike, labels: Labels | None) -> Symmetric:
    if labels is None:
        return checked(J)
    J = square_in_node_order(J, labels, "J")
    matrix = checked(J, lambda index: labels[index] if index < len(labels) else index)
    if matrix.n != len(labels):
        raise ValueError(f"J is {matrix.n} × {matrix.n}, but nodes has length {len(labels)}.")
    return matrix


def with_linear_term(
    precision: Precision, nodes: Labels, h: Data | None, mean: Data | None, b: Values = NO_VALUES
) -> Explicit:
    if h is not None and mean is not None:
        raise ValueError("Pass h or mean, not both: h = J @ mean.")
    h = None if h is None else nodes.align(h, "h")
    mean = None if mean is None else nodes.align(mean, "mean", scalar=True)
    return Explicit(CanonicalForm.of(precision, nodes, h, mean, b))
