"""No answer depends on units, origin, numbering or the order of rows, or jumps at round-off.

Each test poses one problem twice, the second time for x' = scale·x + shift with the nodes and rows
shuffled, and maps the answers back. Labels stay with their nodes.
"""

from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import sparseggm as sg
from tests import oracle

N = 12
LABELS = [f"x{k}" for k in range(N)]
SEEDS = range(4)


class Frame(NamedTuple):
    """A way to write a problem down. `noise` is the relative round-off in every number given."""

    scale: np.ndarray = np.ones(N)
    shift: np.ndarray = np.zeros(N)
    order: np.ndarray = np.arange(N)
    shuffles_rows: bool = False
    noise: float = 0.0

    @property
    def nodes(self):
        return [LABELS[k] for k in self.order]

    def rounded(self, values):
        return values * (1 + self.noise * np.random.default_rng(0).uniform(-1, 1, np.shape(values)))

    def point(self, x):
        return self.rounded(self.scale * x + self.shift)[..., self.order]

    def square(self, M, left, right):
        M = M * np.outer(self.scale**left, self.scale**right)
        return self.rounded(M)[np.ix_(self.order, self.order)]

    def equations(self, A, b, *others):
        """Restate Ax = b. `others` have an entry for each row."""
        rows = np.arange(len(A))[:: -1 if self.shuffles_rows else 1]
        A = A / self.scale
        restated = self.rounded(A)[:, self.order], self.rounded(b + A @ self.shift), *others
        return [part[rows] for part in restated]


def frame(change, rng):
    return {
        "units": Frame(scale=rng.choice([-1, 1], N) * 10 ** rng.uniform(-8, 8, N)),
        "one unit": Frame(scale=np.full(N, 10 ** rng.uniform(-30, 30))),
        "origin": Frame(shift=1e6 * rng.normal(size=N)),
        "numbering": Frame(order=rng.permutation(N)),
        "row order": Frame(shuffles_rows=True),
        "round-off": Frame(noise=4e-16),
    }[change]


changes = pytest.mark.parametrize(
    "change", ["units", "one unit", "origin", "numbering", "row order", "round-off"]
)


def sparse_rows(count, rng):
    A = np.zeros((count, N))
    for row in A:
        row[rng.choice(N, 3, replace=False)] = rng.normal(size=3)
    return A


def graphical(f, rng):
    J = f.square(oracle.random_precision(N, rng), -1, -1)
    return sg.GraphicalModel(sparse.csr_array(J), mean=f.point(rng.normal(size=N)), nodes=f.nodes)


def improper(f, rng):
    """A second-order walk, beside a ring with a free level."""
    D, J, flat = np.diff(np.eye(7), 2, axis=0), np.zeros((N, N)), np.zeros((N, 3))
    J[:7, :7] = D.T * rng.uniform(0.5, 2, 5) @ D
    J[7:, 7:] = nx.laplacian_matrix(nx.cycle_graph(N - 7)).toarray()
    flat[:7, 0], flat[:7, 1], flat[7:, 2] = 1, range(7), 1
    flat = f.rounded(flat * f.scale[:, None])[f.order]
    mean = f.point(rng.normal(size=N))
    return sg.GraphicalModel(f.square(J, -1, -1), mean=mean, nodes=f.nodes, null_space=flat)


def data(f, rng):
    H = np.vstack([sparse_rows(6, rng), rng.normal(size=(3, N))])
    H, y, noise = f.equations(H, rng.normal(size=9), rng.uniform(0.1, 2, 9))
    return {"y": y, "H": H, "noise_variance": noise}


def observed(f, rng):
    return improper(f, rng).observe(**data(f, rng))


def constraints(f, rng):
    A = rng.normal(size=(3, N))
    A = np.vstack([A, A[0] - 0.3 * A[1]])
    return f.equations(A, A @ rng.normal(size=N))


def constrained(f, rng):
    return graphical(f, rng).constrain(*constraints(f, rng))


def intrinsic(f, rng):
    return improper(f, rng).constrain(*constraints(f, rng))


def covariance(f, rng):
    C = f.square(np.linalg.inv(oracle.random_precision(N, rng)), 1, 1)
    return sg.Gaussian(f.point(rng.normal(size=N)), C, nodes=f.nodes)


def singular(f, rng):
    F = rng.normal(size=(N, 8))
    return sg.Gaussian(f.point(rng.normal(size=N)), f.square(F @ F.T, 1, 1), nodes=f.nodes)


def linear(f, rng):
    F = f.rounded(rng.normal(size=(N, 8)) * f.scale[:, None])[f.order]
    return sg.Gaussian.from_linear(F, f.point(rng.normal(size=N)), nodes=f.nodes)


def directed(f, rng, noiseless=()):
    B = np.triu(rng.normal(size=(N, N)) * (rng.random((N, N)) < 0.3), 1)
    noise, intercept = rng.uniform(0.5, 2, N), rng.normal(size=N)
    for node in noiseless:
        B[node - 1, node], noise[node] = 1, 0
    return sg.GaussianDAG(
        f.square(B, -1, 1),
        noise_variance=f.rounded(noise * f.scale**2)[f.order],
        intercept=f.point(intercept - f.shift / f.scale @ B),
        nodes=f.nodes,
    )


def fitted(graph):
    def build(f, rng):
        samples = f.point(rng.normal(size=(40, N)) @ (np.eye(N) + 0.3 * rng.normal(size=(N, N))))
        table = pd.DataFrame(samples[:: -1 if f.shuffles_rows else 1], columns=f.nodes)
        return sg.fit(table, graph and graph(LABELS))

    return build


FULL_RANK = {
    "graphical": graphical,
    "improper, observed": observed,
    "covariance": covariance,
    "directed": directed,
    "fit, complete": fitted(None),
    "fit, chordal": fitted(nx.path_graph),
    "fit, not chordal": fitted(nx.cycle_graph),
    "covariance to model": lambda f, rng: covariance(f, rng).to_model(),
    "covariance to DAG": lambda f, rng: covariance(f, rng).to_dag(LABELS),
    "model to DAG": lambda f, rng: graphical(f, rng).to_dag(LABELS),
    "model to covariance": lambda f, rng: observed(f, rng).to_gaussian(),
    "DAG to model": lambda f, rng: directed(f, rng).to_model(),
    "DAG and back": lambda f, rng: directed(f, rng).to_gaussian().to_dag(LABELS),
}
ON_A_SURFACE = {
    "constrained": constrained,
    "intrinsic": intrinsic,
    "singular": singular,
    "linear": linear,
    "noiseless": lambda f, rng: directed(f, rng, noiseless=[8, 11]),
    "constrained to covariance": lambda f, rng: intrinsic(f, rng).to_gaussian(),
}
FORMS = FULL_RANK | ON_A_SURFACE


def answers(model, f, x):
    """Return what the model says, in the original frame. It must allow the points x."""
    s, t, given = f.scale, f.shift, LABELS[:2]
    points, values = f.point(x), s[:2] * x[0, :2] + t[:2]
    rest, few = model.condition(given, values), model.marginal(LABELS[4:1:-1])
    A, offset = f._replace(shuffles_rows=False).equations(np.tri(N), np.zeros(N))
    means, variances = model.predict(A)
    return {
        "mean": (model.mean(LABELS) - t) / s,
        "variance": model.variance(LABELS) / s**2,
        "covariance": model.covariance(LABELS) / np.outer(s, s),
        "prediction": [means - offset, variances],
        "conditional": [(rest.mean(LABELS[2:]) - t[2:]) / s[2:], rest.std(LABELS[2:]) / abs(s[2:])],
        "marginal entropy": few.entropy() - np.log(abs(s[2:5])).sum(),
        "estimate": (model.estimator(LABELS[2:], given)(values) - t[2:]) / s[2:],
        "correlation": model.partial_correlation("x2", "x3", given=given) * np.sign(s[2] * s[3]),
        "density ratio": np.diff(model.logpdf(points)),
    }


def both_ways(build, change, seed):
    f = frame(change, np.random.default_rng(seed + 1000))
    return f, *(build(each, np.random.default_rng(seed)) for each in (Frame(), f))


def edges(model):
    return set(map(frozenset, model.graph.edges))


@changes
@pytest.mark.parametrize("form", FORMS)
def test_queries(form, change):
    for seed in SEEDS:
        f, first, second = both_ways(FORMS[form], change, seed)
        x = first.sample(2, rng=seed)
        expected, found = answers(first, Frame(), x), answers(second, f, x)
        for name in expected:
            assert_allclose(found[name], expected[name], 1e-6, 1e-6, err_msg=f"{name}, seed {seed}")


@changes
@pytest.mark.parametrize("form", FULL_RANK)
def test_graphs_and_divergences(form, change):
    for seed in SEEDS:
        f, p, moved_p = both_ways(FULL_RANK[form], change, seed)
        _, q, moved_q = both_ways(directed, change, seed)
        assert isinstance(p, sg.Gaussian) or edges(p) == edges(moved_p)
        assert_allclose(moved_p.entropy() - np.log(abs(f.scale)).sum(), p.entropy(), atol=1e-6)
        assert_allclose(sg.kl_divergence(moved_p, moved_q), sg.kl_divergence(p, q), 1e-6, 1e-6)
        assert_allclose(sg.kl_divergence(moved_q, moved_p), sg.kl_divergence(q, p), 1e-6, 1e-6)


@changes
@pytest.mark.parametrize("prior", [graphical, constrained, intrinsic, improper])
def test_bayes_factors(prior, change):
    """An improper prior's constant depends on the units, but it cancels between two evidences."""

    def evidences(f, rng):
        model = prior(f, rng)
        both = [model.log_evidence(**data(f, rng)) for _ in range(2)]
        return np.diff(both) if prior is improper else both

    for seed in SEEDS:
        _, expected, found = both_ways(evidences, change, seed)
        assert_allclose(found, expected, 1e-6, 1e-6)


@changes
def test_what_is_refused_stays_refused(change):
    for seed in SEEDS:
        f, rng = frame(change, np.random.default_rng(seed)), np.random.default_rng(seed)
        walk = improper(f, rng)
        H, y = f.equations(np.diff(np.eye(N)[:7], axis=0), np.ones(6))
        for model in (walk.observe(y, H, noise_variance=1), sg.GraphicalModel(walk.J)):
            with pytest.raises(sg.NotPositiveDefiniteError):
                model.variance()
        with pytest.raises(sg.NotPositiveDefiniteError):
            singular(f, rng).to_model()
        for build in ON_A_SURFACE.values():
            _, first, second = both_ways(build, change, seed)
            assert second.logpdf(f.point(first.mean() + rng.normal(size=N))) == -np.inf
