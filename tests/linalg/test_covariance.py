import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.linalg import LinAlgWarning

import sparseggm as sg
from sparseggm import memory
from sparseggm.linalg import cholesky
from sparseggm.linalg.analysis import analyse
from sparseggm.linalg.engine.forms import carried_forms
from sparseggm.linalg.engine.multifrontal import MultifrontalFactor
from sparseggm.linalg.engine.sweeps import Threads
from sparseggm.linalg.fill import require_product
from sparseggm.linalg.matrix import checked
from tests.linalg.matrices import GRAPHS, laplacian, on_graph


@pytest.mark.parametrize("name", ["chain", "tree", "grid", "components"])
@pytest.mark.parametrize("reach", [1, 2, 4, 200])
@pytest.mark.parametrize("solve_cost", [1, 10**9], ids=["solves", "selected inverse"])
def test_many_short_rows_and_a_long_one(name, reach, solve_cost, backend, many_parts, monkeypatch):
    monkeypatch.setattr("sparseggm.linalg.covariance.SHORTEST_PATH", solve_cost)
    J, rng = on_graph(GRAPHS[name]()), np.random.default_rng(0)
    n = J.shape[0]
    A = np.zeros((400, n))
    columns = (rng.integers(n - reach + 1, size=(400, 1)) + rng.integers(reach, size=(400, 3))) % n
    np.put_along_axis(A, columns, rng.standard_normal((400, 3)), axis=1)
    A[7], A[8] = 1, 0
    expected = (A * np.linalg.solve(J.toarray(), A.T).T).sum(axis=1)
    assert_allclose(cholesky(J, backend=backend)._solver.quadratic_forms(A), expected, rtol=1e-9)


@pytest.mark.parametrize("name", [name for name in GRAPHS if name != "empty"])
@pytest.mark.parametrize("ordering", ["dissection", "minimum_degree", "natural"])
def test_rows_carried_up_the_tree(name, ordering, many_parts):
    J, rng = on_graph(GRAPHS[name]()), np.random.default_rng(0)
    n, matrix = J.shape[0], checked(J)
    neighbourhoods = sp.csr_array(J)[rng.integers(n, size=300)]
    scattered = sp.csr_array(rng.normal(size=(300, n)) * (rng.random((300, n)) < 2 / n))
    A = sp.vstack([neighbourhoods, scattered, sp.eye_array(n)], "csr")
    L = MultifrontalFactor.factorise(matrix, analyse(matrix.pattern, ordering).plan(3), Threads())
    forms, _ = carried_forms(L, A)
    expected = (A.toarray() * np.linalg.solve(J.toarray(), A.T.toarray()).T).sum(axis=1)
    assert_allclose(forms, expected, rtol=1e-9)


@pytest.mark.parametrize(("count", "unused"), [(1000, "_by_padding"), (20_000, "_by_carrying")])
def test_differences_across_cells_keep_their_digits(count, unused, monkeypatch):
    monkeypatch.setattr(f"sparseggm.linalg.covariance.Covariances.{unused}", lambda *_: 1 / 0)
    side = 50
    J = laplacian(nx.grid_2d_graph(side, side)).tolil()
    J[0, 0] += 1e-7
    first = np.random.default_rng(0).integers(1, side**2 - side - 1, size=count)
    A = sp.eye_array(side**2, format="csr")
    A = A[first] - A[first + side + 1]
    # Differences do not feel the anchor, so a fixed node gives them without the large variance.
    grounded = np.linalg.inv(J.toarray()[1:, 1:])
    i, j = first - 1, first + side
    expected = grounded[i, i] + grounded[j, j] - 2 * grounded[i, j]
    with pytest.warns(LinAlgWarning):
        factor = cholesky(J)
    assert_allclose(factor._solver.quadratic_forms(A), expected, rtol=1e-11)


def test_rows_of_distant_nodes_are_carried_in_batches(monkeypatch):
    J = sg.grid((70, 70), diagonal=0.1).J
    a, b = np.random.default_rng(0).integers(70**2, size=(2, 20_000))
    A, factor = sp.eye_array(70**2, format="csr"), cholesky(J)
    A, sizes = A[a] - 2 * A[b], []
    monkeypatch.setattr("sparseggm.linalg.engine.forms.LEAST_ROOM", 2**22)
    monkeypatch.setattr("sparseggm.memory.require", lambda size, *_: sizes.append(size))
    forms, _ = carried_forms(factor._solver.L, A)
    assert max(sizes) <= 2**22 < 8 * 70 * len(a)
    assert_allclose(forms[::100], (A[::100] @ factor.solve(A[::100].T)).diagonal(), rtol=1e-12)


def test_points_between_cells_need_no_second_factor(monkeypatch):
    model = sg.grid((60, 70), diagonal=0.1)
    A = sg.interpolation(model, np.random.default_rng(0).uniform(0, 59, (2000, 2)))
    factor = cholesky(model.J)
    expected = (A @ factor.solve(A.T)).diagonal()
    monkeypatch.setattr("sparseggm.linalg.covariance.decompose", None)
    monkeypatch.setattr("sparseggm.linalg.covariance._forms_by_paths", None)
    assert_allclose(factor._solver.quadratic_forms(A), expected, rtol=1e-12)


def test_differences_of_nearly_equal_nodes_keep_their_digits():
    n = 300
    J = laplacian(nx.path_graph(n)).tolil()
    J[0, 0] += 1e-6
    differences = sp.eye_array(n - 1, n) - sp.eye_array(n - 1, n, k=1)
    assert_allclose(
        cholesky(J)._solver.quadratic_forms(differences), -1 / J.diagonal(1), rtol=1e-11
    )


def test_a_few_far_pairs_order_nothing_again(monkeypatch):
    n = 40_000
    factor = cholesky(on_graph(nx.grid_2d_graph(200, 200)))
    monkeypatch.setattr("sparseggm.linalg.covariance.analyse", None)
    A = sp.eye_array(150, n) - sp.eye_array(150, n, k=n - 150)
    assert_allclose(factor._solver.quadratic_forms(A), (A @ factor.solve(A.T)).diagonal())


def windows(n, width):
    return sp.diags_array([1.0] * width, offsets=range(width), shape=(n - width, n), format="csr")


@pytest.mark.parametrize("name", ["chain", "tree", "grid"])
@pytest.mark.parametrize("width", [1, 2, 9, 25])
def test_solves_answer_where_nothing_else_fits(name, width, monkeypatch):
    monkeypatch.setattr("sparseggm.linalg.covariance.SHORTEST_PATH", 10**9)
    monkeypatch.setattr("sparseggm.linalg.covariance.LONG_BAND", 10)
    J = on_graph(GRAPHS[name]())
    factor, A = cholesky(J), sp.vstack([windows(J.shape[0], width)] * 4, "csr")
    monkeypatch.setattr(memory, "fits", lambda size: False)
    expected = (A * np.linalg.solve(J.toarray(), A.T.toarray()).T).sum(axis=1)
    assert_allclose(factor._solver.quadratic_forms(A), expected, rtol=1e-9)


def test_a_product_needs_room_for_its_entries_alone(monkeypatch):
    monkeypatch.setattr("sparseggm.linalg.fill.BATCH_PRODUCTS", 5000)
    A = windows(500, 20)
    entries = np.count_nonzero(A.T.toarray() @ A.toarray())
    monkeypatch.setattr(memory, "fits", lambda size: size <= entries)
    require_product(A.T.tocsr(), A, 1, "Pairing")
    with pytest.raises(MemoryError, match="Pairing"):
        require_product(A.T.tocsr(), A, 2, "Pairing")


def test_a_few_variances_need_no_room_for_all(monkeypatch):
    model = sg.grid((15, 15), diagonal=1)
    expected = np.linalg.inv(model.J.toarray()).diagonal()
    model.logdet()
    monkeypatch.setattr(memory, "fits", lambda size: False)
    with pytest.raises(MemoryError):
        model.variance()
    assert_allclose(model.variance([(7, 7), (0, 1)]), expected[[112, 1]])
    assert_allclose(model.marginal([(3, 0), (0, 1)]).variance((0, 1)), expected[1])
