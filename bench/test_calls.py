"""Everyday calls on a new model of each size, beside the quickest thing to write instead."""

from functools import cached_property, partial

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import sparseggm as sg
from bench import inputs, peers
from bench.conftest import repeated

FEW = [1, 4, 7]
DRAWS = 10


class Dense:
    """A solver, as a user of NumPy would write it."""

    def __init__(self, J):
        self.J = J

    @cached_property
    def inverse(self):
        return np.linalg.inv(self.J)

    def solve(self, b):
        return self.inverse @ b

    def logdet(self):
        return np.linalg.slogdet(self.J)[1]

    def variances(self):
        return self.inverse.diagonal()

    def covariances(self, rows):
        return rows @ self.inverse @ rows.T

    def colour(self, noise):
        return np.linalg.solve(np.linalg.cholesky(self.J).T, noise)


class Sparse:
    """The same from CHOLMOD and selinv, which share one ordering."""

    def __init__(self, J, method):
        self.lower = sp.csc_matrix(J)  # both read only the lower triangle
        with peers.without_openmp():
            self.solve = peers.cholmod.cholesky(self.lower, ordering_method=method)
        self.logdet = self.solve.logdet

    def variances(self):
        return peers.selinv.selinv(sp.tril(self.lower, format="csc"), self.solve.P())

    def covariances(self, rows):
        W = self.solve.solve_L(self.solve.apply_P(rows.T), use_LDLt_decomposition=False)
        return W.T @ W

    def colour(self, noise):
        return self.solve.apply_Pt(self.solve.solve_Lt(noise, use_LDLt_decomposition=False))


def moments(model):
    return np.append(model.mean(), model.variance())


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


def covariance(solver, J, h):
    return solver(J).covariances(np.equal.outer(FEW, np.arange(len(h))) * 1.0)


def marginal(solver, J, h):
    return np.linalg.inv(covariance(solver, J, h))


def partial_correlation(solver, J, h):
    K = marginal(solver, J, h)
    return -K[0, 1] / np.sqrt(K[0, 0] * K[1, 1])


def gain(solver, J, h):
    K = marginal(solver, J, h)
    return -K[0, 1:] / K[0, 0]


def predicted(solver, J, h):
    factor = solver(J)
    return h @ factor.solve(h), factor.covariances(h[None])[0, 0]


def logpdf(solver, J, h):
    factor = solver(J)
    return (factor.logdet() - h @ factor.solve(h) - len(h) * np.log(2 * np.pi)) / 2


def sample(solver, J, h):
    factor, noise = solver(J), np.random.default_rng(0).standard_normal((len(h), DRAWS))
    return factor.colour(noise).T + factor.solve(h)


CALLS = {
    "mean and variances": (moments, solved),
    "mean": (lambda model: model.mean(), lambda solver, J, h: solver(J).solve(h)),
    "logpdf": (lambda model: model.logpdf(np.zeros(len(model))), logpdf),
    "sample": (lambda model: model.sample(DRAWS, rng=0), sample),
    "covariance": (lambda model: model.covariance(FEW), covariance),
    "predict": (lambda model: model.predict(model.h), predicted),
    "marginal": (lambda model: model.marginal(FEW).J.toarray(), marginal),
    "partial_correlation": (
        lambda model: model.partial_correlation(FEW[0], FEW[1], given=FEW[2]),
        partial_correlation,
    ),
    "estimator": (lambda model: model.estimator(FEW[0], FEW[1:]).gain, gain),
    "condition": (lambda model: moments(model.condition({0: 1.0})), conditioned),
    "observe": (lambda model: moments(model.observe(model.h, noise_variance=1.0)), observed),
    "constrain": (lambda model: moments(model.constrain(np.ones(len(model)), 1.0)), constrained),
}


@pytest.mark.parametrize(
    ("shape", "count"), [((2, 5), 200), ((25, 40), 5), ((250, 400), 1), ((625, 1600), 1)], ids=str
)
@pytest.mark.parametrize("call", CALLS)
def test_calls(race, call, shape, count):
    J, (ours, theirs) = inputs.grid_matrix(shape), CALLS[call]
    h = np.random.default_rng(0).standard_normal(J.shape[0])

    def with_ordering(method):
        return repeated(count, theirs, partial(Sparse, method=method), J, h)

    rivals = {"NumPy": repeated(count, theirs, Dense, J.toarray(), h)} if len(h) <= 1000 else {}
    if len(h) >= 1000:
        installed = peers.cholmod and peers.selinv
        rivals["CHOLMOD and selinv"] = installed and peers.fastest(with_ordering, ["amd", "metis"])
    results = race(
        f"{call}, {len(h):,} nodes" + f", {count} times" * (count > 1),
        ours=repeated(count, lambda: ours(sg.GraphicalModel(J, h))),
        peers=rivals,
        rounds=2 if len(h) > 200_000 else 3,
    )
    for result in results.values():
        if call == "sample":  # the draws differ, but each has its distribution's energy
            deviations = (result - sg.GraphicalModel(J, h).mean()).T
            energy = (deviations * (J @ deviations)).mean()
            assert energy == pytest.approx(1, abs=8 / np.sqrt(deviations.size))
        else:
            assert_allclose(result, results["ours"], rtol=1e-9, atol=1e-8)
