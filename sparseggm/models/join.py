"""Independent models side by side."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeAlias, overload

from sparseggm.labels.composite import Name
from sparseggm.laws.blocks import Joined
from sparseggm.models.distribution import Distribution, wrap
from sparseggm.models.information import information_law_of

if TYPE_CHECKING:
    from sparseggm.models.constrained import ConstrainedModel
    from sparseggm.models.dag import GaussianDAG
    from sparseggm.models.gaussian import Gaussian
    from sparseggm.models.graphical import GraphicalModel

Unconstrained: TypeAlias = "GraphicalModel | Gaussian | GaussianDAG"


@overload
def join(models: Mapping[Name, Unconstrained]) -> GraphicalModel: ...  # type: ignore[overload-overlap]
@overload
def join(models: Mapping[Name, Distribution]) -> ConstrainedModel: ...
def join(models: Mapping[Name, Distribution]) -> GraphicalModel | ConstrainedModel:
    """Return the joint distribution of independent models.

    Flat directions and constraints carry over. The result's `design` builds observation matrices,
    and `block` picks a block out of it or of its posteriors.

    Parameters
    ----------
    models : mapping
        A model of any form for each block, by name.

    Returns
    -------
    GraphicalModel or ConstrainedModel
        On the nodes (name, label), block after block. It is constrained if any block is. Where type
        checkers cannot tell, they assume so, which offers the methods that both classes have.

    Raises
    ------
    NotPositiveDefiniteError
        If a block has no information form: a singular Gaussian, or a DAG with a noiseless node.

    Examples
    --------
    >>> import sparseggm as sg
    >>> model = sg.join({"beta": sg.iid(["slope"], precision=4), "u": sg.iid(["x", "y"])})
    >>> model.nodes
    [('beta', 'slope'), ('u', 'x'), ('u', 'y')]
    >>> model.variance(("beta", "slope"))
    0.25
    """
    if not isinstance(models, Mapping):
        raise TypeError('join takes a mapping from names to models, as in {"beta": b, "u": u}.')
    if not models:
        raise ValueError("join needs at least one model.")
    blocks = {name: information_law_of(model, f"Block {name!r}") for name, model in models.items()}
    return wrap(Joined(blocks))
