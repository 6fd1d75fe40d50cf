import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import sparseggm as sg
from sparseggm.learning.lasso import PATH
from tests.interrupts import interrupt, needs_timer


def factors(count, n, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=(count, 3)) @ rng.normal(size=(3, n))
    return shared + noise * rng.normal(size=(count, n)) + 5


def standardised(model, data):
    std = data.std(axis=0)
    return np.atleast_2d(np.corrcoef(data.T)), model.J.toarray() * np.outer(std, std)


def objective(S, J, penalty):
    logdet = 2 * np.log(np.linalg.cholesky(J).diagonal()).sum()
    return (S * J).sum() - logdet + penalty * (np.abs(J).sum() - J.trace())


def check_optimality(data, penalty):
    """J⁻¹ − S is penalty·sign(J) on the edges, within ±penalty off them, and 0 on the diagonal."""
    model = sg.graphical_lasso(data, penalty)
    S, J = standardised(model, data)
    excess, signs = np.linalg.inv(J) - S, np.sign(J) - np.eye(len(J))
    assert_allclose(excess[J != 0], penalty * signs[J != 0], atol=2e-5)
    assert np.abs(excess).max() < penalty + 2e-5
    feasible = S + np.where(J != 0, penalty * signs, excess.clip(-penalty, penalty))
    assert objective(S, J, penalty) - np.linalg.slogdet(feasible)[1] - len(J) < 1e-6
    assert_allclose(model.mean(), data.mean(axis=0))
    return model


@given(st.integers(3, 30), st.integers(1, 40), st.floats(0.01, 1.2), st.integers(0, 1000))
def test_optimality_conditions(count, n, penalty, seed):
    check_optimality(factors(count, n, seed), penalty)


@pytest.mark.parametrize(
    ("data", "penalty"),
    [
        (np.random.default_rng(0).normal(size=(100, 80)).cumsum(axis=1), 0.05),
        (factors(40, 600, noise=0.5), 0.4),
        (factors(200, 90), 0.001),
        (factors(30, 6)[:, [0, 1, 2, 3, 4, 5, 0, 0, 1]], 0.01),
    ],
    ids=["strong correlations", "wide", "dense", "repeated columns"],
)
def test_hard_tables(data, penalty):
    check_optimality(data, penalty)


@pytest.mark.parametrize(("count", "penalty"), [(100, 0.05), (15, 0.3)])
def test_against_scikit_learn(count, penalty):
    covariance = pytest.importorskip("sklearn.covariance")
    data = factors(count, 20)
    S, J = standardised(sg.graphical_lasso(data, penalty), data)
    _, theirs = covariance.graphical_lasso(S, penalty, tol=1e-9, enet_tol=1e-12, max_iter=1000)
    assert objective(S, J, penalty) == pytest.approx(objective(S, theirs, penalty), abs=1e-8)
    assert ((J == 0) == (theirs == 0)).all()


def test_labels_units_and_order():
    table = pd.DataFrame(factors(50, 5), columns=list("abcde"))
    units = np.array([1e-30, 1, 1e8, 1e40, 3])
    plain, other = (sg.graphical_lasso(t, 0.2) for t in (table, (table * units).iloc[:, ::-1]))
    assert other.nodes == list("edcba")
    J = other.J.toarray()[::-1, ::-1] * np.outer(units, units)
    assert_allclose(J, plain.J.toarray(), rtol=1e-4)


def test_no_penalty_inverts_the_covariance():
    data = factors(7, 6)
    assert_allclose(sg.graphical_lasso(data, 0).J.toarray(), np.linalg.inv(np.cov(data.T, ddof=0)))


@pytest.mark.parametrize(
    "data",
    [factors(200, 12), factors(25, 30, noise=0.3), sg.grid((4, 4), diagonal=1).sample(400, rng=0)],
)
def test_the_default_has_the_best_extended_bic_of_the_path(data):
    def score(model):
        cost = np.log(len(data)) + 2 * np.log(len(model))
        return -2 * model.logpdf(data).sum() + cost * model.graph.number_of_edges()

    count, n = data.shape
    first = np.sqrt(1 - (count * n**2) ** (-1 / count))  # where a lone pair repays its edge
    best = min(score(sg.graphical_lasso(data, first * share)) for share in PATH[:40])
    assert score(sg.graphical_lasso(data)) == pytest.approx(best, abs=0.01)


def test_the_default_finds_a_chain_and_nothing_in_noise():
    graph = sg.graphical_lasso(sg.autoregressive(60, 0.4).sample(1000, rng=0)).graph
    assert all(graph.has_edge(*edge) for edge in nx.path_graph(60).edges)
    assert graph.number_of_edges() < 1.5 * 59
    for shape in (50, 200), (50, 1):
        assert not sg.graphical_lasso(np.random.default_rng(0).normal(size=shape)).graph.edges


@pytest.mark.parametrize(("n", "count", "rho"), [(100, 30, 0.9), (100, 50, 0.7), (200, 100, 0.5)])
def test_the_default_keeps_strong_correlations_among_few_rows(n, count, rho):
    graph = sg.graphical_lasso(sg.autoregressive(n, rho).sample(count, rng=0)).graph
    found = sum(graph.has_edge(*edge) for edge in nx.path_graph(n).edges)
    assert found > 0.9 * n and graph.number_of_edges() < 4 * n


@pytest.mark.parametrize("learn", [sg.graphical_lasso, sg.fit])
def test_what_is_no_table_of_samples(learn):
    table = pd.DataFrame(factors(9, 4), columns=list("abcd"))
    for matrix in table.corr(), np.corrcoef(table.T), table.cov().round(2):
        with pytest.raises(ValueError, match="covariance or correlation matrix"):
            learn(matrix)
    with pytest.raises(ValueError, match=r"is a dict .* DataFrame"):
        learn(table.to_dict("list"))


@pytest.mark.parametrize(
    ("columns", "penalty", "error", "message"),
    [
        ({"b": np.nan, "e": np.inf}, 0.1, ValueError, r"'b' is nan in row 0.*\['e'\]"),
        ({"b": 1.0, "e": 0}, None, ValueError, r"'b' is constant.*\['e'\]"),
        ({"b": "x", "e": "y"}, None, ValueError, r"'b' must be .* real numbers.*\['e'\]"),
        ({}, -0.1, ValueError, "penalty must not be negative"),
        ({}, np.nan, ValueError, "penalty must be finite"),
        ({}, "auto", TypeError, "penalty must be one real number"),
        ({}, 0, sg.NotPositiveDefiniteError, "Too few samples for a penalty of 0"),
        ({}, 1e-15, sg.ConvergenceError, "Use a larger penalty"),
    ],
)
def test_bad_input(columns, penalty, error, message):
    table = pd.DataFrame(factors(4, 6), columns=list("abcdef")).assign(**columns)
    with pytest.raises(error, match=message):
        sg.graphical_lasso(table, penalty)


def test_too_wide_for_memory():
    with pytest.raises(MemoryError, match=r"500,000 columns needs 4\.0 TB"):
        sg.graphical_lasso(factors(3, 500_000))


@needs_timer
def test_ctrl_c():
    interrupt(lambda: sg.graphical_lasso(factors(400, 300), 0.001), "_update")
