"""Pictures of models, drawn with matplotlib. Each function returns its Axes."""

from sparseggm.plot.along_time import series
from sparseggm.plot.estimates import field
from sparseggm.plot.factor import sparsity
from sparseggm.plot.network import graph

__all__ = ["field", "graph", "series", "sparsity"]
