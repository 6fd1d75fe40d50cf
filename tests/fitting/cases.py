"""Textbook models on public data, and dense algebra to check fits against."""

import networkx as nx
import numpy as np
import pandas as pd
from scipy import stats
from scipy.linalg import null_space

import sparseggm as sg

POSITIVE = (0, np.inf)


class Logistic(sg.Likelihood):
    """Errors with heavier tails than the Gaussian's."""

    def log_density(self, y, eta, scale):
        return stats.logistic.logpdf(y, eta, scale)

    def derivatives(self, y, eta, scale):
        t = np.tanh((y - eta) / scale / 2)
        return t / scale, (t * t - 1) / scale**2 / 2, t * (t * t - 1) / scale**3 / 2


def sleep_study(data, first_day=0):
    """Return `build`, y and H for a correlated intercept and slope of each subject."""
    table = pd.read_csv(data / "fits/sleepstudy.csv")
    X = np.column_stack([np.ones(len(table)), first_day + table.Days])

    def build(level, slope, rho):
        shared = rho * level * slope
        subjects = sg.iid(
            table.Subject.unique(), covariance=[[level**2, shared], [shared, slope**2]]
        )
        return sg.join({"beta": sg.iid(2, precision=0), "subject": subjects})

    return build, table.Reaction, build(1, 1, 0).design({"beta": X, "subject": (table.Subject, X)})


def infant_deaths(data, scaled=False):
    """Return `build`, y, H and the likelihood of Besag, York and Mollié's model."""
    table, G = pd.read_csv(data / "fits/nc_sids.csv"), nx.empty_graph(100)
    G.add_edges_from(pd.read_csv(data / "fits/nc_sids_edges.csv").to_numpy().tolist())
    W = nx.to_scipy_sparse_array(G)

    def build(smooth, rough):
        blocks = sg.icar(W, precision=smooth, scaled=scaled), sg.iid(100, precision=rough)
        return sg.join({"level": sg.iid(1, precision=0), "smooth": blocks[0], "rough": blocks[1]})

    H = build(1, 1).design({"level": 1, "smooth": range(100), "rough": range(100)})
    expected = table.BIR74 * table.SID74.sum() / table.BIR74.sum()
    return build, table.SID74, H, sg.Poisson(exposure=expected)


def one_way(groups=12, size=5, between=1.0, seed=0):
    """Return `build`, y and H for a balanced layout with a flat level."""
    rng, ids = np.random.default_rng(seed), np.arange(groups).repeat(size)

    def build(variance):
        return sg.join(
            {"level": sg.iid(1, precision=0), "group": sg.iid(groups, precision=1 / variance)}
        )

    y = 3 + between * rng.normal(size=groups)[ids] + rng.normal(size=len(ids))
    return build, y, build(1).design({"level": 1, "group": ids})


def dense_laplace(prior, y, H, log_density, derivatives):
    """Return the log evidence, the mode and the covariance there, in a basis of the surface."""
    J, H, start = (
        prior.J.toarray(),
        np.asarray(H.todense() if hasattr(H, "todense") else H),
        0 * prior.h,
    )
    Z = np.eye(len(J))
    if prior.constraints is not None:
        A, b = prior.constraints[0].toarray(), prior.constraints[1]
        Z, start = null_space(A), np.linalg.lstsq(A, b)[0]
    K, h, M = Z.T @ J @ Z, Z.T @ (prior.h - J @ start), H @ Z
    values = np.linalg.eigvalsh(K)
    values = values[values > 1e-11 * values.max()]
    u = centre = np.linalg.lstsq(K, h, rcond=1e-11)[0]
    for _ in range(60):
        first, second = derivatives(y, H @ start + M @ u)[:2]
        curvature = K - M.T * second @ M
        u = u + np.linalg.solve(curvature, h - K @ u + M.T @ first)
    evidence = (
        np.log(values).sum() - np.linalg.slogdet(curvature)[1] - (u - centre) @ K @ (u - centre)
    )
    evidence = (evidence + (len(u) - len(values)) * np.log(2 * np.pi)) / 2
    evidence += log_density(y, H @ start + M @ u).sum()
    return evidence, start + Z @ u, Z @ np.linalg.inv(curvature) @ Z.T


def dense_evidence(prior, y, H, noise):
    def log_density(y, eta):
        return -(np.log(2 * np.pi * noise) + (y - eta) ** 2 / noise) / 2

    def derivatives(y, eta):
        return (y - eta) / noise, -np.ones(len(y)) / noise

    prior = prior if hasattr(prior, "J") else prior.to_model()
    return dense_laplace(prior, y, H, log_density, derivatives)[0]


def differences(function, values, step=2e-3):
    """Return a function's derivative in each keyword, by a five-point stencil."""
    slopes = {}
    for name, value in values.items():
        h = step * (abs(value) or 1)
        at = [function(**values | {name: value + k * h}) for k in (-2, -1, 1, 2)]
        slopes[name] = np.dot([1, -8, 8, -1], at) / (12 * h)
    return slopes
