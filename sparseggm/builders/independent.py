"""Independent nodes."""

from __future__ import annotations

import numbers
from collections.abc import Iterable

import numpy as np

from sparseggm.builders.null_spaces import single_nodes
from sparseggm.builders.parameters import not_negative, whole
from sparseggm.labels import Node, as_labels
from sparseggm.labels.arrays import model_labels, paired
from sparseggm.labels.values import Data
from sparseggm.linalg.matrix import Symmetric, check_size
from sparseggm.linalg.terms import Terms
from sparseggm.models.graphical import GraphicalModel
from sparseggm.models.information import prior_model


def iid(nodes: int | np.integer | Iterable[Node], *, precision: Data = 1.0) -> GraphicalModel:
    """Return independent nodes of mean zero.

    Parameters
    ----------
    nodes : int or sequence of labels
        Their number, or their labels.
    precision : float, array_like or mapping, default 1
        One for all nodes, or one for each. A precision of 0 is flat, as for an intercept.

    Returns
    -------
    GraphicalModel
        With a diagonal J.

    Examples
    --------
    >>> import sparseggm as sg
    >>> sg.iid(["a", "b"], precision=4.0).variance()
    array([0.25, 0.25])
    """
    if isinstance(nodes, numbers.Number):
        check_size(n := whole(nodes, "The number of nodes"), n)
        labels = as_labels(model_labels(None, None, precision), n)
    else:
        labels = as_labels(nodes)
    values = labels.align(paired(precision, nodes, "precision"), "precision", scalar=True)
    for node in np.flatnonzero(values < 0)[:1]:
        not_negative(values[node], f"The precision of node {labels[node]!r}")
    flat, steps = values == 0, np.arange(len(labels) + 1, dtype=np.int32)
    J = Symmetric(steps, steps[:-1].copy(), values)
    J = J._replace(data=values.copy()).canonical() if flat.any() else J
    return prior_model(J, labels, Terms(diagonal=values), single_nodes(flat))
