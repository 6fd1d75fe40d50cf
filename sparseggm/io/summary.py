"""What a model holds, and what factorising it would take."""

import sparseggm as sg
from sparseggm.laws.information.explicit import Explicit
from sparseggm.memory import format_bytes
from sparseggm.models.distribution import Distribution
from sparseggm.models.information import InformationModel


def summary(model: Distribution) -> dict[str, object]:
    """Return facts about a model by name, without factorising it or adding in its dense rows."""
    if isinstance(model, InformationModel):
        return {"form": "information"} | _costs(model)
    if isinstance(model, sg.GaussianDAG):
        facts = {"form": "directed", "nodes": len(model), "arcs": model.weights.nnz}
        return facts | (_costs(model.to_model()) if model.noise_variance.all() else {})
    return {"form": "covariance", "nodes": len(model), "memory": format_bytes(8 * len(model) ** 2)}


def _costs(model: InformationModel) -> dict[str, object]:
    pieces = Explicit(model._law.canonical).search.components([])
    counts, analysis = model._precision.counts(), model._precision.structure.analysis
    return counts | {
        "components": int(pieces.max(initial=-1)) + 1,
        "ordering": analysis.method,
        "factor entries": analysis.nnz,
        "fill": analysis.nnz - counts["edges"] - len(model),
        "width": analysis.width,
        "flops": analysis.flops,
        "memory": format_bytes(analysis.bytes),
    }
