"""What graphical and constrained models share: everything but the graph."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Self, cast, overload

import numpy as np
import scipy.sparse as sp

from sparseggm.labels import Labels, Nodes
from sparseggm.labels.arrays import (
    MatrixLike,
    as_rows,
    per_row,
    row_labels,
    square_in_node_order,
)
from sparseggm.labels.composite import Name, describe_blocks
from sparseggm.labels.values import Data
from sparseggm.laws.information.canonical import CanonicalForm
from sparseggm.laws.information.explicit import Explicit
from sparseggm.laws.information.law import InformationLaw
from sparseggm.linalg.analysis import Backend, check_options
from sparseggm.linalg.arrays import NO_VALUES, Seed, Values, read_only
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.rows import sparse
from sparseggm.linalg.matrix import Symmetric, checked, stored_zeros
from sparseggm.linalg.precision import Determinant, Precision
from sparseggm.linalg.scalars import whole
from sparseggm.linalg.structure import Structure
from sparseggm.linalg.terms import Terms
from sparseggm.models.distribution import Distribution, wrap
from sparseggm.models.elimination import Elimination
from sparseggm.models.leave_one_out import LeaveOneOut, cross_validate
from sparseggm.models.noise import read_data
from sparseggm.models.to_array import on_coordinates, on_grid

if TYPE_CHECKING:
    import xarray as xr

    from sparseggm.models.constrained import ConstrainedModel
    from sparseggm.models.design import Term
    from sparseggm.models.gaussian import Gaussian
    from sparseggm.models.graphical import GraphicalModel


class InformationModel(Distribution):
    """p(x) ∝ exp(hᵀx − xᵀJx/2) with a sparse J, perhaps on a surface Ax = b."""

    _law: InformationLaw

    @property
    def _precision(self) -> Precision:
        return self._law.canonical.precision

    @property
    def J(self) -> sp.csc_array:
        """The precision matrix, read-only. Densely observed rows are added in only on request.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.chain(2).J.toarray()
        array([[ 1., -1.],
               [-1.,  1.]])
        """
        return self._precision.matrix.to_scipy()

    @property
    def h(self) -> Values:
        """The potential vector, read-only. Without constraints, it is J times the mean.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.GraphicalModel([[2, -1], [-1, 2]], mean=[2, 1]).h
        array([3., 0.])
        """
        return read_only(self._law.canonical.full_h)

    @property
    def null_space(self) -> sp.csc_array | None:
        """An n × k basis for J's declared flat directions, or None if there are none.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.chain(5, order=2).null_space.shape  # a level and a slope
        (5, 2)
        """
        basis = self._precision.structure.null_space
        return basis.rows.T.copy() if basis else None

    @property
    def constraints(self) -> tuple[sp.csr_array, Values] | None:
        """Independent A and b that say what the constraints say, or None if there are none.

        Examples
        --------
        >>> import sparseggm as sg
        >>> A, b = sg.iid(3).constrain([[1, 1, 1], [2, 2, 2]]).constraints
        >>> A.shape, b
        ((1, 3), array([0.]))
        """
        if self._law.form == "graphical":
            return None
        A, b = self._law.constraints()
        return (sparse(A).copy(), b.copy()) if len(b) else None

    def logdet(self) -> float:
        """Return log det J: over its nonzero eigenvalues if improper, on Ax = b if constrained.

        Returns
        -------
        float
            The natural logarithm.

        Raises
        ------
        NotPositiveDefiniteError
            If J is indefinite, or singular beyond its declared flat directions.

        Examples
        --------
        >>> import sparseggm as sg
        >>> round(sg.GraphicalModel([[2, -1], [-1, 2]]).logdet(), 6)  # log 3
        1.098612
        """
        return self._law.logdet()

    @overload
    def observe(
        self, y: Data, H: MatrixLike | None = None, *, nodes: Nodes = None, noise_variance: Data
    ) -> Self: ...
    @overload
    def observe(
        self, y: Data, H: MatrixLike | None = None, *, nodes: Nodes = None, noise_covariance: Data
    ) -> Self: ...
    def observe(
        self,
        y: Data,
        H: MatrixLike | None = None,
        *,
        nodes: Nodes = None,
        noise_variance: Data | None = None,
        noise_covariance: Data | None = None,
    ) -> Self:
        """Return the posterior given y = Hx + noise, or y = x[nodes] + noise, or y = x + noise.

        That is J + HᵀR⁻¹H and h + HᵀR⁻¹y, where R is the noise's covariance. Dense rows
        of H go through the Woodbury identity, so they cost a few solves each and no fill.

        Parameters
        ----------
        y : array_like or mapping
            The data, with NaN or a mask where they are missing. Without `H` or `nodes`, a value
            for each node, which may come in the shape of the model's grid.
        H : sparse matrix or array_like, optional
            A row for each datum and a column for each node.
        nodes : label or sequence of labels, optional
            The node that each datum observes, in place of `H`. A node may be repeated.
        noise_variance : float or array_like, optional
            The variance of independent noise: one for all, or one for each datum.
        noise_covariance : array_like, optional
            In its place, the noise's covariance in each block of d consecutive data: of shape
            (k, d, d), or (d, d) for all. It must be positive definite.

        Returns
        -------
        GraphicalModel or ConstrainedModel
            A model of this one's class, as type checkers assume. But a datum with no noise is a
            constraint, and makes it a ConstrainedModel. To fix nodes and keep a graph, use
            `condition`.

        Raises
        ------
        ValueError
            If data without noise contradict one another or a constraint.

        Examples
        --------
        >>> import sparseggm as sg
        >>> prior = sg.GraphicalModel([[1, 0], [0, 1]])
        >>> prior.observe([4.0, float("nan")], noise_variance=1 / 3).mean()
        array([3., 0.])
        """
        data = read_data(self._nodes, y, H, nodes, noise_variance, noise_covariance)
        return cast(Self, wrap(self._law.observe(data)))

    @overload
    def log_evidence(
        self, y: Data, H: MatrixLike | None = None, *, nodes: Nodes = None, noise_variance: Data
    ) -> float: ...
    @overload
    def log_evidence(
        self, y: Data, H: MatrixLike | None = None, *, nodes: Nodes = None, noise_covariance: Data
    ) -> float: ...
    def log_evidence(
        self,
        y: Data,
        H: MatrixLike | None = None,
        *,
        nodes: Nodes = None,
        noise_variance: Data | None = None,
        noise_covariance: Data | None = None,
    ) -> float:
        """Return log p(y), for the same arguments as `observe`.

        An improper prior is normalised by its pseudo-determinant, so compare only models that have
        the same flat directions.

        Parameters
        ----------
        y : array_like or mapping
            The data, with NaN or a mask where they are missing. Without `H` or `nodes`, a value
            for each node, which may come in the shape of the model's grid.
        H : sparse matrix or array_like, optional
            A row for each datum and a column for each node.
        nodes : label or sequence of labels, optional
            The node that each datum observes, in place of `H`. A node may be repeated.
        noise_variance : float or array_like, optional
            The variance of independent noise: one for all, or one for each datum.
        noise_covariance : array_like, optional
            In its place, the noise's covariance in each block of d consecutive data: of shape
            (k, d, d), or (d, d) for all. It must be positive definite.

        Returns
        -------
        float
            The log marginal likelihood.

        Raises
        ------
        NotPositiveDefiniteError
            If the data leave a flat direction.

        Examples
        --------
        >>> import sparseggm as sg
        >>> round(sg.GraphicalModel([[2]]).log_evidence([0.0], noise_variance=0.5), 4)  # N(0; 0, 1)
        -0.9189
        """
        data = read_data(self._nodes, y, H, nodes, noise_variance, noise_covariance)
        return self._law.log_evidence(data)

    def leave_one_out(
        self, y: Data, H: MatrixLike | None = None, *, nodes: Nodes = None, noise_variance: Data
    ) -> LeaveOneOut:
        """Return the distribution of each datum given the others, from one factorisation.

        Call it on the prior. A datum whose leverage is 1 to within round-off, as when it has next
        to no noise, also takes a few solves.

        Parameters
        ----------
        y : array_like or mapping
            The data, as for `observe`.
        H : sparse matrix or array_like, optional
            A row for each datum and a column for each node.
        nodes : label or sequence of labels, optional
            The node that each datum observes, in place of `H`. A node may be repeated.
        noise_variance : float or array_like
            The variance of independent noise: one for all, or one for each datum.

        Returns
        -------
        LeaveOneOut
            With `mean`, `variance` and `log_density`, in y's own shape and order.

        Raises
        ------
        NotPositiveDefiniteError
            If all the data together leave a flat direction.

        References
        ----------
        .. [1] C. E. Rasmussen and C. K. I. Williams, Gaussian Processes for Machine Learning,
           MIT Press, 2006, section 5.4.2.

        Examples
        --------
        >>> import sparseggm as sg
        >>> check = sg.chain(3).leave_one_out([1.0, 5.0, 3.0], noise_variance=1)
        >>> check.mean[1].round(6), check.variance[1].round(6)
        (np.float64(2.0), np.float64(2.0))
        """
        return cross_validate(self._law, y, H, nodes, noise_variance)

    def constrain(self, A: MatrixLike, b: Data | None = None) -> ConstrainedModel:
        """Return the model given that Ax = b exactly.

        J need be positive definite only on that surface.

        Parameters
        ----------
        A : sparse matrix, array_like or mapping
            A row for each constraint and a column for each node. Rows may be redundant.
        b : float or array_like, optional
            One value for all rows, or one for each. Zero by default.

        Returns
        -------
        ConstrainedModel
            On the same nodes. It stays a GraphicalModel if A is empty or zero.

        Raises
        ------
        ValueError
            If the constraints contradict one another.

        References
        ----------
        .. [1] H. Rue and L. Held, Gaussian Markov Random Fields: Theory and Applications,
           Chapman & Hall/CRC, 2005.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.GraphicalModel([[1, -1], [-1, 1]]).constrain([1, 1], 4).mean()
        array([2., 2.])
        """
        rows, _ = as_rows(A, self._nodes, "A")
        b = per_row(0.0 if b is None else b, rows.shape[0], "b", row_labels(A, self._nodes, "A"))
        return cast("ConstrainedModel", wrap(self._law.constrain(rows, b)))

    @property
    def elimination(self) -> Elimination:
        """The order, fill, flops, width and memory of the factorisation, without doing it.

        Examples
        --------
        >>> import sparseggm as sg
        >>> star = [[2, -1, -1], [-1, 2, 0], [-1, 0, 2]]
        >>> sg.GraphicalModel(star, ordering=[0, 1, 2]).elimination.nnz  # the hub first fills in
        6
        """
        order, cost = self._precision.elimination()
        nnz = cost.nnz + len(order) - cost.pattern.n  # a substituted node counts as one entry
        costs = nnz, cost.flops, cost.width, cost.bytes, cost.method
        return Elimination(self._nodes.take(order), *costs, self._nodes, self._precision)

    def with_parameters(
        self, J: MatrixLike | None = None, h: Data | None = None, *, mean: Data | None = None
    ) -> Self:
        """Return a model on the same nodes and under the same constraints, with new numbers.

        It reuses the analysis if J's pattern is the same, and the factor too if J is kept.

        Parameters
        ----------
        J : sparse matrix or array_like, optional
            A new precision matrix. It keeps the flat directions that it shares with the old.
        h : array_like or mapping, optional
            A new potential vector.
        mean : float, array_like or mapping, optional
            In place of `h`, the mean before any constraints: h = J · mean.

        Returns
        -------
        GraphicalModel or ConstrainedModel
            The new model. This one is unchanged.

        Raises
        ------
        ValueError
            If a new J comes with neither `h` nor `mean`, and the present h is not zero.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.GraphicalModel([[2, -1], [-1, 2]]).with_parameters(h=[3, 0]).mean()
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

    def with_backend(self, backend: Backend) -> Self:
        """Return the same model on another backend, which the models derived from it inherit.

        Parameters
        ----------
        backend : {"native", "cholmod", "iterative"} or DaskBackend
            "iterative" needs no factor of J. It gives means, samples, and the variances and
            covariances of a few nodes or rows, by solves to a relative residual of 1e-10.

        Returns
        -------
        GraphicalModel or ConstrainedModel
            The new model. This one is unchanged.

        Examples
        --------
        >>> import sparseggm as sg
        >>> prior = sg.grid((30, 30, 30)).with_backend("iterative")
        >>> round(prior.observe({(0, 0, 0): 2.0}, noise_variance=1).mean((29, 29, 29)), 6)
        2.0
        """
        check_options("auto", backend)
        return cast(Self, wrap(self._law.with_backend(backend)))

    def estimate_variance(self, *, samples: int = 100, rng: Seed = None) -> tuple[Values, Values]:
        """Estimate every node's variance from samples, for a model too large to factorise.

        Most of each variance is computed exactly, on a block of nodes around it. The samples
        estimate only what the rest of the model adds.

        Parameters
        ----------
        samples : int, default 100
            How many to draw. Each takes a solve, and 4 bytes for each node.
        rng : int or numpy.random.Generator, optional
            The source of randomness.

        Returns
        -------
        variance : numpy.ndarray
            An unbiased estimate for each node.
        standard_error : numpy.ndarray
            Of each estimate. It falls as the square root of `samples`.

        Raises
        ------
        NotPositiveDefiniteError
            If J proves indefinite or singular, or a flat direction remains.

        References
        ----------
        .. [1] P. Sidén, F. Lindgren, D. Bolin and M. Villani, "Efficient covariance approximations
           for large sparse precision matrices", Journal of Computational and Graphical Statistics
           27, 2018.

        Examples
        --------
        >>> import sparseggm as sg
        >>> model = sg.grid((25, 25, 25), diagonal=1.0).with_backend("iterative")
        >>> variance, error = model.estimate_variance(samples=20, rng=0)
        >>> model.to_array(variance)[12, 12, 12].round(2)
        np.float64(0.17)
        """
        return self._law.estimate_variance(whole(samples, "samples", 2), np.random.default_rng(rng))

    def edge_covariance(self) -> sp.csc_array:
        """Return the covariances on J's pattern and the diagonal: the gradient of `logdet`.

        The pattern includes the zeros that J was given with, if it stored any.

        Returns
        -------
        scipy.sparse.csc_array
            Both triangles. The entries that it does not store were not computed; they are not zero.

        Raises
        ------
        NotPositiveDefiniteError
            If J is indefinite or singular, or a flat direction remains.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.GraphicalModel([[2, -1, 0], [-1, 2, -1], [0, -1, 2]]).edge_covariance().toarray()
        array([[0.75, 0.5 , 0.  ],
               [0.5 , 1.  , 0.5 ],
               [0.  , 0.5 , 0.75]])
        """
        return self._precision.edge_covariance()

    def design(self, terms: Mapping[Name, Term]) -> sp.csr_array:
        """Return the sparse H that adds up a term for each named block of a joined model.

        Parameters
        ----------
        terms : mapping
            A term for each of some blocks, by name. A 2-D term holds coefficients, with a column
            per node of its block. A 1-D term holds one of the block's labels per row. A number is
            the coefficient, in every row, of a block with one node. A tuple ``(ids, X)`` holds a
            label and its coefficients for each row: one coefficient, or one for each entry of
            that label's vector in ``iid(ids, covariance=S)``.

        Returns
        -------
        scipy.sparse.csr_array
            A row for each row of the terms and a column for each node, for `observe` or `predict`.

        Raises
        ------
        ValueError
            If the model does not have all the nodes of one that `join` made.
        UnknownNodeError
            If a name is no block's, or a label is not in its block.

        Examples
        --------
        >>> import sparseggm as sg
        >>> model = sg.join({"beta": sg.iid(["slope"]), "u": sg.iid(["x", "y"])})
        >>> model.design({"beta": [[0.5], [2.0]], "u": ["y", "x"]}).toarray()
        array([[0.5, 0. , 1. ],
               [2. , 1. , 0. ]])
        >>> model.design({"beta": 1, "u": (["y", "x"], [3.0, 4.0])}).toarray()
        array([[1., 0., 3.],
               [1., 4., 0.]])
        """
        from sparseggm.models.design import design

        return design(self._nodes, terms)

    @overload
    def to_array(self, values: Data, *, like: None = None) -> Values: ...
    @overload
    def to_array(self, values: Data, *, like: xr.DataArray) -> xr.DataArray: ...
    def to_array(self, values: Data, *, like: xr.DataArray | None = None) -> Values | xr.DataArray:
        """Lay out one value per node on the model's grid, with NaN where there is no node.

        A factor of `kron` that is no grid gives one axis, which lists that factor's own nodes.

        Parameters
        ----------
        values : array_like or mapping
            A value for each node along the last axis. Others, such as that of samples, are kept.
        like : xarray.DataArray, optional
            Data such as `observe` takes, whose dimensions and coordinates the result has. Then
            any model will do, and a leading axis is named "sample".

        Returns
        -------
        numpy.ndarray or xarray.DataArray
            With the grid's axes, or those of `like`, in place of the last.

        Raises
        ------
        ValueError
            If the nodes are not cells of a grid or of a product.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.grid((2, 2), mask=[[True, True], [False, True]]).to_array([1, 2, 3])
        array([[ 1.,  2.],
               [nan,  3.]])
        """
        if like is None:
            return on_grid(self._nodes, values)
        return on_coordinates(self._nodes, values, like)

    def to_gaussian(self) -> Gaussian:
        """Return the covariance form, which is dense.

        Returns
        -------
        Gaussian
            The same distribution. Constraints make it singular.

        Raises
        ------
        NotPositiveDefiniteError
            If J is indefinite or singular, or a flat direction remains.
        MemoryError
            If the n × n covariance does not fit.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.iid(2, precision=4).to_gaussian().covariance([0, 1])
        array([[0.25, 0.  ],
               [0.  , 0.25]])
        """
        from sparseggm.laws.conversions import information_to_covariance

        return wrap(information_to_covariance(self._law))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._law.summary()}{describe_blocks(self._nodes)}>"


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
    return information_law_of(model, name).canonical


def information_law_of(model: object, name: str) -> InformationLaw:
    if isinstance(model, InformationModel):
        return model._law
    if isinstance(model, Distribution) and hasattr(model, "to_model"):
        return information_law_of(model.to_model(), name)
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
