"""What graphical and constrained models share: everything but the graph."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy.sparse as sp

from sparseggm.lazy import Lazy
from sparseggm.linalg.arrays import Indices, Values, read_only
from sparseggm.linalg.equations.rows import Rows, sparse
from sparseggm.models.arrays import Matrix, MatrixLike, as_rows, node_columns, per_row, row_labels
from sparseggm.models.distribution import Distribution
from sparseggm.models.information.conditioning import Conditioning
from sparseggm.models.information.observations import Observations, read_observations
from sparseggm.models.information.potential import Potential
from sparseggm.models.information.precision import Precision
from sparseggm.models.labels import GridLabels, Node, Nodes
from sparseggm.models.values import Data

if TYPE_CHECKING:
    from sparseggm.models.covariance.gaussian import Gaussian
    from sparseggm.models.information.constrained import ConstrainedModel


class InformationForm(Lazy, Distribution):
    """p(x) ∝ exp(hᵀx − xᵀJx/2) with a sparse J, perhaps on a surface Ax = b."""

    _potential: Potential

    @classmethod
    def _wrap(cls, potential: Potential) -> Self:
        self = cls.__new__(cls)
        self._potential, self._nodes = potential, potential.precision.nodes
        return self

    @property
    def _precision(self) -> Precision:
        return self._potential.precision

    @property
    def J(self) -> sp.csc_array:
        """The precision matrix, read-only. Densely observed rows are added in only on request."""
        return self._precision.matrix.to_scipy()

    @property
    def h(self) -> Values:
        """The potential vector, read-only. Without constraints, it is J times the mean."""
        return read_only(self._potential.full_h)

    @property
    def null_space(self) -> sp.csc_array | None:
        """An n × k basis for J's declared flat directions, or None if there are none."""
        basis = self._precision.null_space
        return None if basis is None else basis.rows.T.copy()

    @property
    def constraints(self) -> tuple[sp.csr_array, Values] | None:
        """Independent A and b that say what the constraints say, or None if there are none."""
        A = self._precision.constraints
        return None if A is None else (sparse(A).copy(), self._potential.b.copy())

    def logdet(self) -> float:
        """Return log det J: over its nonzero eigenvalues if improper, on Ax = b if constrained.

        >>> from sparseggm import GraphicalModel
        >>> round(GraphicalModel([[2, -1], [-1, 2]]).logdet(), 6)  # log 3
        1.098612
        """
        return self._precision.logdet

    def observe(
        self, y: Data, H: MatrixLike | None = None, *, nodes: Nodes = None, noise_variance: Data
    ) -> Any:
        """Return the posterior given y = Hx + noise, or y = x[nodes] + noise, or y = x + noise.

        That is J + HᵀR⁻¹H and h + HᵀR⁻¹y, where R is diagonal and holds `noise_variance`: one
        number, or one per observation. NaN and masked entries of y are missing, y may be
        grid-shaped, and a node may be observed more than once. Dense rows of H go through the
        inversion lemma, so they cost a solve each and no fill. An observation with no noise is a
        constraint, and makes the result a constrained model.

        >>> from sparseggm import GraphicalModel
        >>> prior = GraphicalModel([[1, 0], [0, 1]])
        >>> prior.observe([4.0, np.nan], noise_variance=1 / 3).mean()
        array([3., 0.])
        """
        return self._observed(read_observations(self._nodes, y, H, nodes, noise_variance))

    def log_evidence(
        self, y: Data, H: MatrixLike | None = None, *, nodes: Nodes = None, noise_variance: Data
    ) -> float:
        """Return log p(y), for the same arguments as `observe`.

        An improper prior is normalised by its pseudo-determinant; the posterior must be proper.

        >>> from sparseggm import GraphicalModel
        >>> round(GraphicalModel([[2]]).log_evidence([0.0], noise_variance=0.5), 4)  # N(0; 0, 1)
        -0.9189
        """
        return self._log_evidence(read_observations(self._nodes, y, H, nodes, noise_variance))

    def constrain(self, A: MatrixLike, b: Data | None = None) -> ConstrainedModel:
        """Return the model given that Ax = b exactly. b is zero by default.

        J need be positive definite only on that surface, and rows of A may be redundant.

        >>> from sparseggm import GraphicalModel
        >>> GraphicalModel([[1, -1], [-1, 1]]).constrain([1, 1], 4).mean()
        array([2., 2.])
        """
        rows, _ = as_rows(A, self._nodes, "A")
        b = per_row(0.0 if b is None else b, rows.shape[0], "b", row_labels(A, self._nodes, "A"))
        return self._constrained(rows, b)

    def design(self, terms: Mapping[Node, Any]) -> sp.csr_array:
        """Return the sparse H that adds up a term for each named block of a joined model.

        A 2-D term holds coefficients, with a column per node of its block. A 1-D term holds one
        of the block's labels per row. See `join` for an example.
        """
        from sparseggm.models.information.join import design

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
        from sparseggm.models.covariance.gaussian import Gaussian, require_dense

        require_dense(len(self))
        everything = np.arange(len(self), dtype=np.int32)
        covariance = self._covariance(everything, everything)
        return Gaussian._trusted(self.mean(), (covariance + covariance.T) / 2, self._nodes)

    def __repr__(self) -> str:
        parts = (f"{k:,} {name[:-1] if k == 1 else name}" for name, k in self._counts().items())
        return f"<{type(self).__name__}: {', '.join(parts)}>"

    def _counts(self) -> dict[str, int]:
        """Count the nodes, the edges, and whatever else the model has."""
        p = self._precision
        edges = int(len(p.J.data) - np.count_nonzero(p.J.diagonal())) // 2
        extras = {
            "dense rows": len(self._potential.y),
            "constraints": len(self._potential.b),
            "flat directions": p.dimension - p.rank,
        }
        return {"nodes": len(self), "edges": edges} | {name: k for name, k in extras.items() if k}

    def _observed(self, data: Observations) -> Any:
        return as_model(self._potential.observed(data))

    def _log_evidence(self, data: Observations) -> float:
        return self._potential.log_evidence(data)

    def _constrained(self, A: Rows, b: Values) -> Any:
        return as_model(self._potential.constrained(A, b))

    def _condition(self, indices: Indices, values: Values) -> Any:
        return as_model(Conditioning(self._potential, indices).at(values))

    def _marginal(self, indices: Indices) -> Any:
        from sparseggm.models.information.marginal import marginal_of

        return marginal_of(self, indices)

    def _dimension(self) -> int:
        return self._precision.dimension

    def _possible_values(self, indices: Indices) -> Values:
        if not self._potential.b.any():
            return np.zeros(len(indices))
        return Conditioning(self._potential, indices).possible_values()

    def _gain(self, wanted: Indices, known: Indices, conditional: Any) -> Values:
        return Conditioning(self._potential, known, conditional._precision).gain(wanted)

    def _mean(self) -> Values:
        return self._potential.mean()

    def _variance(self) -> Values:
        return self._precision.variance

    def _covariance(self, rows: Indices, columns: Indices) -> Values:
        return self._precision.proper_factor().inverse_block(rows, columns)

    def _quadratic_forms(self, A: Matrix) -> Values:
        return self._precision.proper_factor().quadratic_forms(A)

    def _deviations(self, size: int, rng: np.random.Generator) -> Values:
        return self._precision.proper_factor().sample(size, rng)

    def _logpdf(self, points: Values) -> Values:
        return self._potential.logpdf(points.T)

    def _squares(self) -> tuple[Matrix, Values]:
        return self._precision.squares()


def potential_of(model: Any, name: str) -> Potential:
    """Return the potential of a model in any form."""
    if isinstance(model, InformationForm):
        return model._potential
    if isinstance(model, Distribution) and hasattr(model, "to_model"):
        return model.to_model()._potential
    raise TypeError(f"{name} must be a model, not {type(model).__name__}.")


def as_model(potential: Potential) -> Any:
    """Return a potential as a ConstrainedModel if it has constraints, else a GraphicalModel."""
    from sparseggm.models.information.constrained import ConstrainedModel
    from sparseggm.models.information.graphical import GraphicalModel

    kind = GraphicalModel if potential.precision.constraints is None else ConstrainedModel
    return kind._wrap(potential)
