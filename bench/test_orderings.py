"""The automatic ordering beside the others: from a matrix to all variances, and in flops."""

import importlib.util
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp

import sparseggm as sg
from bench.inputs import laplacian, with_diagonal
from tests.structure.families import FAMILIES

NODES = 80_000
# An ordering this many times worse than another would only make the benchmark wait.
HOPELESS = 8

OTHERS = ["dissection", "minimum_degree"] + ["metis"] * bool(importlib.util.find_spec("pymetis"))


def variances(J, ordering):
    return sg.GraphicalModel(J, ordering=ordering).variance()


@pytest.mark.parametrize("family", FAMILIES)
def test_auto(race, report, family):
    graph = FAMILIES[family](NODES)
    J = with_diagonal(laplacian(sp.triu(graph, 1).nonzero(), graph.shape[0]))
    flops = {name: sg.GraphicalModel(J, ordering=name).elimination.flops for name in OTHERS}
    ours = sg.GraphicalModel(J).elimination.flops
    report(f"{family}: flops", ours, flops, lambda value: f"{value:.2e}")
    rivals = [name for name in OTHERS if flops[name] < HOPELESS * min(flops.values())]
    results = race(
        f"{family}: variances",
        ours=partial(variances, J, "auto"),
        peers={name: partial(variances, J, name) for name in rivals},
        rounds=2,
    )
    for name in rivals:
        np.testing.assert_allclose(results["ours"], results[name], rtol=1e-8)
