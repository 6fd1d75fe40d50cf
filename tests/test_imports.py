import networkx as nx
import pytest


def test_no_modules_import_one_another_in_a_circle():
    grimp = pytest.importorskip("grimp")  # which comes with the linters
    found = grimp.build_graph("sparseggm", exclude_type_checking_imports=True, cache_dir=None)
    graph = nx.DiGraph(
        {name: found.find_modules_directly_imported_by(name) for name in found.modules}
    )
    assert graph.has_edge("sparseggm.models.gaussian", "sparseggm.laws.conversions")
    assert next(nx.simple_cycles(graph), None) is None
