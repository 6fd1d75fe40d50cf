"""Everyday calls on many kinds and sizes of input, beside the quickest thing to do instead."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import sparseggm as sg
from bench import inputs, peers
from sparseggm.linalg import analysis
from tests.structure.families import FAMILIES, from_edges, power_law, shuffled

NODES = 100_000
FEW = [1, 4, 7]


def forest(n):
    """Random trees of ten nodes."""
    children = np.flatnonzero(np.arange(n) % 10)
    parents = children - 1 - np.random.default_rng(0).integers(children % 10)
    return shuffled(from_edges(children, parents, n))


KINDS = {
    name: FAMILIES[name]
    for name in (
        *("shuffled grid", "grid, 30% holes", "periodic grid", "long thin grid"),
        *("mesh × time", "roads", "arrowhead"),
    )
} | {"forest": forest, "power law": lambda n: power_law(n // 20)}  # whose core fills in


def mean_and_variances(J, h, **options):
    return moments(sg.GraphicalModel(J, h, **options))


def moments(model):
    return np.append(model.mean(), model.variance())


@pytest.mark.parametrize("kind", [*KINDS, "roads with string labels"])
def test_kinds(race, kind):
    graph = KINDS[kind.removesuffix(" with string labels")](NODES)
    n = graph.shape[0]
    J, h = inputs.with_diagonal(inputs.laplacian(sp.triu(graph, 1).nonzero(), n)), np.ones(n)
    nodes = None if kind in KINDS else [f"node {i}" for i in range(n)]
    results = race(
        f"Mean and variances, {kind}, {n:,} nodes",
        ours=partial(mean_and_variances, J, h, nodes=nodes),
        peers={"selinv": peers.selinv_variances(J)},
        rounds=2,
    )
    mean = results["ours"][:n]
    assert (abs(J @ mean - h) <= 1e-11 * (abs(J) @ abs(mean))).all()  # a hub's row sums many terms
    if "selinv" in results:
        assert_allclose(results["ours"][n:], results["selinv"], rtol=1e-9)


class Dense:
    """The calls, as a user of NumPy would write them."""

    def __init__(self, J):
        self.inverse = np.linalg.inv(J)

    def solve(self, b):
        return self.inverse @ b

    def variances(self):
        return self.inverse.diagonal()

    def covariances(self, rows):
        return rows @ self.inverse @ rows.T


class Sparse:
    """The same from CHOLMOD and selinv, which share one ordering."""

    def __init__(self, J, method):
        self.lower = sp.csc_matrix(sp.tril(J))
        with peers.without_openmp():
            self.solve = peers.cholmod.cholesky(self.lower, ordering_method=method)

    def variances(self):
        return peers.selinv.selinv(self.lower, self.solve.P())

    def covariances(self, rows):
        W = self.solve.solve_L(self.solve.apply_P(rows.T), use_LDLt_decomposition=False)
        return W.T @ W


def solved(solver, J, h):
    factor = solver(J)
    return np.append(factor.solve(h), factor.variances())


def conditioned(solver, J, h):
    return solved(solver, J[1:, 1:], (h - J @ np.eye(1, len(h))[0])[1:])


def observed(solver, J, h):
    identity = (sp.eye_array if sp.issparse(J) else np.eye)(len(h))
    return solved(solver, J + identity, 2 * h)


def constrained(solver, J, h):
    factor = solver(J)
    mean, u = factor.solve(h), factor.solve(np.ones(len(h)))
    return np.append(mean - u * (mean.sum() - 1) / u.sum(), factor.variances() - u**2 / u.sum())


def marginalised(solver, J, h):
    return np.linalg.inv(solver(J).covariances(np.equal.outer(FEW, np.arange(len(h))) * 1.0))


CALLS = {
    "Mean and variances": (moments, solved),
    "condition": (lambda model: moments(model.condition({0: 1.0})), conditioned),
    "observe": (lambda model: moments(model.observe(model.h, noise_variance=1.0)), observed),
    "constrain": (lambda model: moments(model.constrain(np.ones(len(model)), 1.0)), constrained),
    "marginal": (lambda model: model.marginal(FEW).J.toarray(), marginalised),
}


def repeated(count, function, *args):
    """Tiny calls are timed in bulk, since the first one after a pause finds cold caches."""
    return lambda: [function(*args) for _ in range(count)][-1]


@pytest.mark.parametrize(("shape", "count"), [((2, 5), 200), ((25, 40), 5), ((250, 400), 1)])
@pytest.mark.parametrize("call", CALLS)
def test_calls(race, call, shape, count):
    J, (ours, theirs) = inputs.grid_matrix(shape), CALLS[call]
    h = np.random.default_rng(0).standard_normal(J.shape[0])

    def afresh():
        analysis.forget()
        return ours(sg.GraphicalModel(J, h))

    def with_ordering(method):
        return repeated(count, theirs, partial(Sparse, method=method), J, h)

    rivals = {"NumPy": repeated(count, theirs, Dense, J.toarray(), h)} if len(h) <= 1000 else {}
    if len(h) >= 1000:
        installed = peers.cholmod and peers.selinv
        rivals["CHOLMOD and selinv"] = installed and peers.fastest(with_ordering, ["amd", "metis"])
    results = race(
        f"{call}, grid of {len(h):,} nodes" + f", {count} times" * (count > 1),
        ours=repeated(count, afresh),
        peers=rivals,
        rounds=2,
    )
    for result in results.values():
        assert_allclose(result, results["ours"], atol=1e-8)
