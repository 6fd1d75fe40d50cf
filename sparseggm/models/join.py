"""Independent models side by side."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeAlias, overload

from sparseggm.labels import JoinedLabels
from sparseggm.labels.composite import Name
from sparseggm.laws.information.explicit import Explicit
from sparseggm.laws.information.join import side_by_side
from sparseggm.models.distribution import Distribution, wrap
from sparseggm.models.information import InformationModel, canonical_form_of

if TYPE_CHECKING:
    from sparseggm import ConstrainedModel, Gaussian, GaussianDAG, GraphicalModel

Unconstrained: TypeAlias = "GraphicalModel | Gaussian | GaussianDAG"


@overload
def join(models: Mapping[Name, Unconstrained]) -> GraphicalModel: ...  # type: ignore[overload-overlap]
@overload
def join(models: Mapping[Name, Distribution]) -> ConstrainedModel: ...
def join(models: Mapping[Name, Distribution]) -> InformationModel:
    """Return the joint law of independent models. Its nodes are the pairs (name, label).

    Flat directions and constraints carry over. The result is a GraphicalModel, or a constrained
    model if any block is one.

    >>> import numpy as np
    >>> from sparseggm import GraphicalModel
    >>> slope = GraphicalModel([[1]], nodes=["slope"])
    >>> joined = join({"beta": slope, "u": GraphicalModel(np.eye(2), nodes=["x", "y"])})
    >>> joined.nodes
    [('beta', 'slope'), ('u', 'x'), ('u', 'y')]
    >>> joined.design({"beta": [[0.5], [2.0]], "u": ["y", "x"]}).toarray()
    array([[0.5, 0. , 1. ],
           [2. , 1. , 0. ]])
    """
    if not isinstance(models, Mapping):
        raise TypeError('join takes a mapping from names to models, as in {"beta": b, "u": u}.')
    if not models:
        raise ValueError("join needs at least one model.")
    forms = [canonical_form_of(model, f"Block {name!r}") for name, model in models.items()]
    nodes = JoinedLabels(zip(models, (form.nodes for form in forms), strict=True))
    return wrap(Explicit(side_by_side(forms, nodes)))
