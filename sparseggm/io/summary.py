"""What a model holds, and what factorising it would take."""

from typing import Any

import numpy as np

import sparseggm as sg
from sparseggm.memory import format_bytes
from sparseggm.models.information import InformationForm


def summary(model: Any) -> dict[str, Any]:
    """Return facts about a model by name, without factorising it or adding in its dense rows."""
    if isinstance(model, InformationForm):
        p = model._precision
        facts = {"form": "information", "nodes": len(model)}
        counts = {"dense rows": model._potential.y, "constraints": model._potential.b}
        extras = {name: len(rows) for name, rows in counts.items()}
        extras["flat directions"] = p.dimension - p.rank
        return facts | {name: count for name, count in extras.items() if count} | _costs(model)
    if isinstance(model, sg.GaussianDAG):
        facts = {"form": "directed", "nodes": len(model), "arcs": model.weights.nnz}
        return facts | (_costs(model.to_model()) if model.noise_variance.all() else {})
    return {"form": "covariance", "nodes": len(model), "memory": format_bytes(8 * len(model) ** 2)}


def _costs(model: InformationForm) -> dict[str, Any]:
    from sparseggm.structure.separation import UndirectedSearch

    p = model._precision
    search = UndirectedSearch(p.J.pattern)
    pieces = (search if p.G is None else search.coupled(p.G)).components([])
    edges = (len(p.J.data) - int(np.count_nonzero(p.J.diagonal()))) // 2
    return {
        "edges": edges,
        "components": int(pieces.max(initial=-1)) + 1,
        "ordering": p.analysis.ordering,
        "factor entries": p.analysis.nnz,
        "fill": p.analysis.nnz - edges - len(model),
        "width": p.analysis.width,
        "flops": p.analysis.flops,
        "memory": format_bytes(p.analysis.bytes),
    }
