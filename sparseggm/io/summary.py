"""What a model holds, and what factorising it would take."""

from typing import Any

import sparseggm as sg
from sparseggm.memory import format_bytes
from sparseggm.models.information.form import InformationForm


def summary(model: Any) -> dict[str, Any]:
    """Return facts about a model by name, without factorising it or adding in its dense rows."""
    if isinstance(model, InformationForm):
        return {"form": "information"} | _costs(model)
    if isinstance(model, sg.GaussianDAG):
        facts = {"form": "directed", "nodes": len(model), "arcs": model.weights.nnz}
        return facts | (_costs(model.to_model()) if model.noise_variance.all() else {})
    return {"form": "covariance", "nodes": len(model), "memory": format_bytes(8 * len(model) ** 2)}


def _costs(model: InformationForm) -> dict[str, Any]:
    from sparseggm.structure.separation import UndirectedSearch

    p = model._precision
    search = UndirectedSearch(p.J.pattern)
    pieces = (search if p.G is None else search.coupled(p.G)).components([])
    counts = model._counts()
    return counts | {
        "components": int(pieces.max(initial=-1)) + 1,
        "ordering": p.analysis.method,
        "factor entries": p.analysis.nnz,
        "fill": p.analysis.nnz - counts["edges"] - len(model),
        "width": p.analysis.width,
        "flops": p.analysis.flops,
        "memory": format_bytes(p.analysis.bytes),
    }
