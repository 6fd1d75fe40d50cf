"""The classes that users hold. Each checks its input, turns labels into indices, and asks its law.

One form converts to another through `distribution.wrap`, so the four never import one another.
Importing them here lets it know them all.
"""

from sparseggm.models import constrained as constrained
from sparseggm.models import dag as dag
from sparseggm.models import gaussian as gaussian
from sparseggm.models import graphical as graphical
