"""What elimination costs, and what it does to a model's graph."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import repeat
from typing import TYPE_CHECKING

from sparseggm import memory
from sparseggm.labels import Labels
from sparseggm.labels.values import UserLabel
from sparseggm.linalg.precision import Precision
from sparseggm.structure.filled import clique_tree, fill_edges
from sparseggm.structure.pattern import Pattern
from sparseggm.structure.tree import EliminationTree, elimination_tree

if TYPE_CHECKING:
    import networkx as nx

BYTES_PER_EDGE = 300  # a pair of labels, which may be tuples themselves
BYTES_PER_ENTRY = 13  # of L: an index, and its copies on the way to a clique
BYTES_PER_MEMBER = 100  # of a frozenset


@dataclass(frozen=True)
class Elimination:
    """What factorising a model will take, from its pattern alone.

    Attributes
    ----------
    order : sequence of labels
        The nodes, in the order of their elimination.
    nnz : int
        The entries of the Cholesky factor, with no padding.
    flops : float
        The floating-point operations of the factorisation.
    width : int
        The most entries below the diagonal in a column of the factor. It bounds the treewidth.
    bytes : int
        The memory that the factor and the variances need, beyond J itself.
    method : str
        How the order was found, which tells what "auto" chose.

    Examples
    --------
    >>> import sparseggm as sg
    >>> cost = sg.chain(5).elimination
    >>> cost.nnz, cost.width
    (9, 1)
    """

    order: Labels
    nnz: int
    flops: float
    width: int
    bytes: int
    method: str
    _nodes: Labels = field(repr=False, compare=False)
    _precision: Precision = field(repr=False, compare=False)

    def fill_edges(self) -> list[tuple[UserLabel, UserLabel]]:
        """Return the edges that elimination adds, as it joins each node's remaining neighbours.

        Returns
        -------
        list of tuple
            Pairs of labels that J does not join, each with the first to be eliminated first.

        Raises
        ------
        MemoryError
            If the list does not fit.

        Examples
        --------
        >>> import sparseggm as sg
        >>> star = [[2, -1, -1], [-1, 2, 0], [-1, 0, 2]]
        >>> sg.GraphicalModel(star, ordering=[0, 1, 2]).elimination.fill_edges()
        [(1, 2)]
        """
        pattern, tree = self._tree()
        memory.require(BYTES_PER_EDGE * tree.nnz, "The list of fill edges")
        return list(zip(*map(self._nodes.at, fill_edges(pattern, tree)), strict=True))

    @memory.collection_paused()
    def _junction_tree(self) -> nx.Graph:
        import networkx as nx

        from sparseggm.models.graphs import fill_graph

        pattern, tree = self._tree()
        memory.require(BYTES_PER_ENTRY * tree.nnz, "The filled graph")
        cliques, tails, heads = clique_tree(pattern, tree)
        memory.require(BYTES_PER_MEMBER * sum(map(len, cliques)), "The junction tree")
        labels = list(self._nodes)
        sets = [frozenset(map(labels.__getitem__, clique.tolist())) for clique in cliques]
        return fill_graph(nx.Graph(), sets, (), tails, heads, repeat({}, len(tails)))

    def _tree(self) -> tuple[Pattern, EliminationTree]:
        """Return J's own pattern and tree. The solver's may hold zeros, or leave out dense rows."""
        pattern = self._precision.matrix.pattern
        return pattern, elimination_tree(pattern, self._nodes.locate(self.order)[0])
