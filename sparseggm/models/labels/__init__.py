"""Node labels: the one place where a user's names become indices, and back."""

from sparseggm.models.labels.base import Labels, Node, Nodes
from sparseggm.models.labels.composite import JoinedLabels, ProductLabels
from sparseggm.models.labels.forms import is_one
from sparseggm.models.labels.grid import GridLabels
from sparseggm.models.labels.simple import as_labels

__all__ = [
    "GridLabels",
    "JoinedLabels",
    "Labels",
    "Node",
    "Nodes",
    "ProductLabels",
    "as_labels",
    "is_one",
]
