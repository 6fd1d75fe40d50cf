"""An information form under exact linear constraints."""

from __future__ import annotations

from typing import TYPE_CHECKING, NoReturn

from sparseggm.models.information import InformationModel
from sparseggm.models.separation import Separation


class ConstrainedModel(InformationModel, form="constrained"):
    """A model on the surface Ax = b, as `constrain` and `icar` return it.

    It has the methods of a `GraphicalModel`, but no graph, separation queries or `to_dag`, because
    constraints couple nodes that J does not. It cannot be constructed directly.

    Examples
    --------
    >>> import sparseggm as sg
    >>> sg.GraphicalModel([[1, 0], [0, 1]]).constrain([1, 1]).covariance(0, [0, 1])
    array([ 0.5, -0.5])
    """

    def __init__(self) -> None:
        raise TypeError("Make a ConstrainedModel by calling constrain() on a model.")

    if not TYPE_CHECKING:  # a type checker would then accept any name

        def __getattr__(self, name: str) -> NoReturn:
            message = f"A constrained model has no attribute {name!r}."
            is_query = not name.startswith("_") and hasattr(Separation, name)
            if is_query or name in ("graph", "to_dag"):
                message += " Constraints couple nodes that J does not: ask the unconstrained model."
            raise AttributeError(message)
