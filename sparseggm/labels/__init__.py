"""Node labels: the one place where a user's names become indices, and back."""

from sparseggm.labels.base import Labels, Node, Nodes, OneNode
from sparseggm.labels.composite import JoinedLabels, ProductLabels
from sparseggm.labels.forms import is_one
from sparseggm.labels.grid import GridLabels
from sparseggm.labels.simple import as_labels

__all__ = [
    "GridLabels",
    "JoinedLabels",
    "Labels",
    "Node",
    "Nodes",
    "OneNode",
    "ProductLabels",
    "as_labels",
    "is_one",
]
