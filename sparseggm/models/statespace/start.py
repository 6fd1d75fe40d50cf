"""The law of x[0]: any model, or a word for each state."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

import numpy as np

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.kernels.chains.statespace import System
from sparseggm.labels.arrays import complement
from sparseggm.labels.values import Axis, first_axis
from sparseggm.linalg.arrays import NO_INDICES, Indices, Mask, Values
from sparseggm.linalg.equations.rows import dense
from sparseggm.models.statespace.labels import ChainLabels
from sparseggm.models.statespace.roots import root_of
from sparseggm.models.statespace.stationary import stationary_root
from sparseggm.tolerances import ZERO_CORRELATION

if TYPE_CHECKING:
    from sparseggm.models.distribution import Distribution

Word: TypeAlias = Literal["stationary", "diffuse"]
Initial: TypeAlias = "Distribution | Word | Sequence[str] | Mapping[str, str]"

_CHOICES = 'initial must be a model, "stationary", "diffuse", or one of those words for each state'


class Start(NamedTuple):
    """x[0] = mean + u·root + δ·diffuse, where u is standard normal and δ is flat with density 1."""

    mean: Values
    root: Values  # d × d
    diffuse: Values  # a row for each diffuse direction, and there may be none
    pivots: Indices = NO_INDICES  # for each direction, a state that it alone moves


def read_start(initial: Initial | Start, system: System, labels: ChainLabels) -> Start:
    d = system.transition.shape[1]
    if isinstance(initial, Start):
        return initial
    if isinstance(initial, str):
        return _by_state(np.full(d, _is_diffuse(initial)), system, labels)
    if not (isinstance(initial, list | tuple | np.ndarray) or first_axis(initial)):
        return _of_model(initial, d, labels)
    words = np.ravel(list(initial.values()) if isinstance(initial, Mapping) else np.array(initial))
    flat = np.array([_is_diffuse(word) for word in words.tolist()], np.bool_)
    if len(flat) != d:
        raise ValueError(f"initial has {len(flat)} words, but transition has {d} states.")
    return _by_state(flat[labels.initial_order(first_axis(initial), d)], system, labels)


def _is_diffuse(word: object) -> bool:
    if not isinstance(word, str):
        raise TypeError(f"{_CHOICES}, not {word!r}.")
    if word not in ("diffuse", "stationary"):
        raise ValueError(f"{_CHOICES}, not {word!r}.")
    return word == "diffuse"


def _by_state(flat: Mask, system: System, labels: ChainLabels) -> Start:
    """Return the start whose other states are stationary, under the first step's offset."""
    d, pivots = len(flat), flat.nonzero()[0].astype(np.int32)
    start = Start(np.zeros(d), np.zeros((d, d)), np.eye(d)[flat], pivots)
    if len(pivots) == d:
        return start
    rest = complement(pivots, d)
    A, G = system.transition[:, rest], system.noise_root[:, :, rest]
    if len(links := np.argwhere(A[:, :, flat])):
        driven, driver = labels.state(rest[links[0, 1]]), labels.state(pivots[links[0, 2]])
        raise ValueError(
            f'initial is "stationary" for state {driven}, but the diffuse state {driver} drives '
            'it, so it has no stationary law. Make it "diffuse" too, or pass a model as initial.'
        )
    Q = G.mT @ G  # whose root may vary with the diffuse states' noise
    deviations = np.sqrt(Q[0].diagonal())
    allowed = ZERO_CORRELATION * np.outer(deviations, deviations)
    if (A[0] != A).any() or (np.abs(Q - Q[0]) > allowed).any():
        raise ValueError(
            'initial="stationary" needs transition, noise_gain and transition_cov that do not '
            "vary in time for those states. Pass a Gaussian."
        )
    start.root[: len(rest), rest] = stationary_root(A[0][:, rest], G[0])
    if len(system.transition_offset):
        I_minus_A = np.eye(len(rest)) - A[0][:, rest]
        start.mean[rest] = np.linalg.solve(I_minus_A, system.transition_offset[0, rest])
    return start


def _of_model(model: object, d: int, labels: ChainLabels) -> Start:
    """An improper model is a proper one given a node in each null vector, plus those vectors."""
    from sparseggm.laws.information.law import InformationLaw
    from sparseggm.models.distribution import Distribution

    if not isinstance(model, Distribution):
        raise TypeError(f"{_CHOICES}, not a {type(model).__name__}.")
    if len(model) != d:
        raise ValueError(f"initial has {len(model)} nodes, but transition has {d} states.")
    law, mean, root = model._law, np.zeros(d), np.zeros((d, d))
    diffuse, pivots = np.zeros((0, d)), NO_INDICES
    try:
        law.mean()
    except NotPositiveDefiniteError:
        if not (isinstance(law, InformationLaw) and (flat := law.canonical.structure.improper)):
            raise
        # Unit volume, which is the convention of the model's own density.
        diffuse = dense(flat.rows) / np.exp(flat.log_gram_determinant() / (2 * len(flat.pivots)))
        pivots = flat.pivots
        mean[pivots] = law.canonical.mode[pivots]
    if len(rest := complement(pivots, d)):
        law = law.condition(pivots, mean[pivots]) if len(pivots) else law
        nodes = np.arange(len(rest), dtype=np.int32)
        mean[rest], root[: len(rest), rest] = law.mean(), root_of(law.covariance(nodes, nodes))
    order = labels.initial_order(None if model.nodes.is_numbered else Axis(list(model.nodes)), d)
    pivots = order.argsort()[pivots].astype(np.int32)
    return Start(mean[order], root.take(order, 1), diffuse.take(order, 1), pivots)
