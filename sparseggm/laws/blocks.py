"""The blocks of a joined model, under their own labels."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from sparseggm.labels import JoinedLabels, Node
from sparseggm.labels.arrays import complement
from sparseggm.labels.composite import Name, find_block
from sparseggm.laws.base import Law
from sparseggm.laws.information.canonical import CanonicalForm
from sparseggm.laws.information.explicit import Explicit
from sparseggm.laws.information.join import side_by_side
from sparseggm.laws.information.law import InformationLaw
from sparseggm.laws.information.marginal import Marginal
from sparseggm.linalg.analysis import Backend
from sparseggm.linalg.arrays import Indices
from sparseggm.linalg.equations.rows import lengths, stacked


class Joined(Explicit):
    """Independent blocks. Each is its own marginal, and has moments even if another is improper."""

    def __init__(self, blocks: Mapping[Name, InformationLaw]) -> None:
        nodes = JoinedLabels((name, block.nodes) for name, block in blocks.items())
        super().__init__(side_by_side([block.canonical for block in blocks.values()], nodes))
        self.blocks: dict[Node, InformationLaw] = dict(blocks.items())

    def with_backend(self, backend: Backend) -> Joined:
        return Joined({name: block.with_backend(backend) for name, block in self.blocks.items()})


def independent_blocks(
    law: InformationLaw, start: int = 0
) -> Iterator[tuple[slice, CanonicalForm]]:
    """Yield the nodes and the form of each block that a law was joined from, or else its own."""
    if not isinstance(law, Joined):
        yield slice(start, start + len(law)), law.canonical
        return
    for block in law.blocks.values():
        yield from independent_blocks(block, start)
        start += len(block)


def block_of(law: Law, name: Node) -> Law:
    """Return the marginal of the named block."""
    indices, nodes = find_block(law.nodes, name)
    if isinstance(law, Joined):
        return law.blocks[name]
    if isinstance(law, Explicit) and _is_alone_beside_flat(law, indices):
        rest = complement(indices, len(law))
        law = law.condition(rest, law.possible_values(rest))
        indices = np.arange(len(indices), dtype=np.int32)
    if isinstance(marginal := law.marginal(indices), Marginal):
        return Marginal(marginal.parent, marginal.keep, nodes)
    marginal.nodes = nodes  # a covariance form's marginal is new, and stands alone
    return marginal


def _is_alone_beside_flat(law: Explicit, indices: Indices) -> bool:
    """Say whether the model is improper, but nothing ties these nodes to the others.

    Then they have a law of their own, as in a join that was saved or is observed in another block.
    """
    precision, structure = law.canonical.precision, law.canonical.structure
    if structure.awaits_factor or not structure.is_improper:
        return False
    rest, rows = complement(indices, len(law)), stacked([structure.A, structure.G])
    crossing = (lengths(rows[:, indices]) > 0) & (lengths(rows[:, rest]) > 0)
    return not (crossing.any() or precision.J.count_entries(indices, rest).any())
