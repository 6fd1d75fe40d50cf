"""Hidden Gauss-Markov chains, solved by recursion along time."""

from sparseggm.models.statespace.model import StateSpaceModel

__all__ = ["StateSpaceModel"]
