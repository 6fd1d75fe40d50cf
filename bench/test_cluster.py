"""The Dask backend on one machine, against the local engine with as many threads."""

import pytest
from distributed import Client
from numpy.testing import assert_allclose

import sparseggm as sg
from bench import inputs
from tests.linalg.test_cluster import local_cluster


@pytest.fixture
def two_threads():
    sg.set_threads(2)
    yield
    sg.set_threads(None)


def test_two_workers(race, two_threads):
    J = inputs.grid_matrix((60, 60, 60))
    h = J.diagonal()

    def marginals(backend):
        model = sg.GraphicalModel(J, h, backend=backend)
        return model.mean(), model.variance()

    with local_cluster(2) as cluster, Client(cluster) as client:
        results = race(
            "Mean and variances, cube 60³, two Dask workers",
            ours=lambda: marginals(sg.DaskBackend(client)),
            peers={"two local threads": lambda: marginals("native")},
        )
    assert_allclose(results["ours"], results["two local threads"], rtol=1e-10)
