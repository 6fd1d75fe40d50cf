"""The same process as a graphical model, undirected or directed.

Both start from equations with independent noises: x[0] = mean + noise, x[t+1] - A x[t] = noise
and y[t] - C x[t] = noise, each freed of the correlation among its own entries.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from sparseggm import memory
from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.kernels.chains.sensors import Sensors, separate
from sparseggm.kernels.chains.statespace import System, propagate
from sparseggm.labels import GridLabels, JoinedLabels, Labels, Node
from sparseggm.laws.information.canonical import CanonicalForm
from sparseggm.laws.information.explicit import Explicit
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.compressed import compressed
from sparseggm.linalg.matrix import checked
from sparseggm.linalg.precision import Determinant, Precision
from sparseggm.linalg.structure import Structure
from sparseggm.linalg.terms import Factors, Gram, Term, Terms
from sparseggm.models.distribution import wrap
from sparseggm.models.null_space import read_null_space
from sparseggm.models.statespace.parameters import Parameters, offsets_of
from sparseggm.models.statespace.passes import refuse_infinite

if TYPE_CHECKING:
    from sparseggm.models.dag import GaussianDAG
    from sparseggm.models.graphical import GraphicalModel


class Equations(NamedTuple):
    """rows[t, j]·z = values[t, j] + noise of variances[t, j], which is infinite if missing."""

    rows: Values
    variances: Values
    values: Values

    def information(self, singular: str) -> tuple[Values, Values]:
        """Return each step's J and h. `singular` names the covariance, with a {} for the step."""
        if not self.variances.all():
            step = np.argwhere(self.variances == 0)[0, 0]
            raise NotPositiveDefiniteError(
                f"The information form needs nonsingular noise, but {singular.format(step)} is "
                "singular. filter, smooth and sample accept that."
            )
        weighted = self.rows.mT / self.variances[:, None]
        J = weighted @ self.rows
        return (J + J.mT) / 2, np.vecdot(weighted, self.values[:, None])

    def term(self, steps: int, d: int) -> Term:
        """Return the squared residuals of so many steps, where z starts at each step's d states."""
        _, m, width = self.rows.shape
        y = np.broadcast_to(self.values, (steps, m)).ravel() if self.values.any() else None
        return Term(Gram(self._factors, steps, d), slice(0, (steps - 1) * d + width), y=y)

    def _factors(self, steps: int, d: int) -> Factors:
        _, m, width = self.rows.shape
        columns = (d * np.arange(steps).repeat(m)[:, None] + np.arange(width)).ravel()
        data = np.broadcast_to(self.rows, (steps, m, width)).flatten()
        shape = steps * m, (steps - 1) * d + width
        D = sparse.csr_array((data, columns, width * np.arange(steps * m + 1)), shape)
        return Factors(D, np.broadcast_to(1 / self.variances, (steps, m)).ravel())


class SeriesLabels(Labels):
    """The states ("x", t, i) and then the observations ("y", t, j), with no object for each."""

    def __init__(self, steps: int, d: int, m: int) -> None:
        self._sizes = steps, d, m
        self._pairs = JoinedLabels([("x", GridLabels((steps, d))), ("y", GridLabels((steps, m)))])

    def __len__(self) -> int:
        return len(self._pairs)

    def _parts(self) -> tuple[object, ...]:
        return self._sizes

    def find(self, label: object) -> int:
        return self._pairs.find((label[0], label[1:])) if isinstance(label, tuple) and label else -1

    def label(self, index: int) -> Node:
        name, place = self._pairs.label(index)
        return name, *place

    def __iter__(self) -> Iterator[Node]:
        return ((name, *place) for name, place in self._pairs)


def prior(given: Parameters, steps: int) -> GraphicalModel:
    given.require_steps(steps, observed=False)
    blocks, h, logdet, terms = _prior_blocks(given, steps)
    paths = _free_paths(given, steps) if given.diffuse else None
    form = _form(blocks, h, terms, paths)
    # Over many steps J itself may be too ill-conditioned to give its mean and determinant.
    mean = np.zeros(h.shape)
    mean[0], mean[1:] = given.start.mean, offsets_of(given.window(0, steps - 1))[0]
    propagate(given.system.transition, mean)
    form.centre = mean.ravel() if np.isfinite(mean).all() else None
    # The equations are unit triangular, so only their noises and the flat paths' volume count,
    # unless rounding has merged some paths.
    if paths is None:
        form.precision.determinant = Determinant(logdet)
    elif len((flat := form.structure.null_space).pivots) == paths.shape[1]:
        logdet += flat.log_gram_determinant() + 2 * np.linalg.slogdet(paths[flat.pivots])[1]
        form.precision.determinant = Determinant(logdet)
    return wrap(Explicit(form))


def posterior(given: Parameters, y: Values) -> GraphicalModel:
    if not len(y):
        raise ValueError("y must have at least one step.")
    refuse_infinite(y)
    blocks, h, _, terms = _prior_blocks(given, len(y))
    system = given.window(0, len(y))
    sensors = _independent(system.observation, system.observation_cov, y - offsets_of(system)[1])
    J_data, h_data = sensors.information("observation_cov at step {}")
    blocks[:, 1] += J_data
    terms.append(sensors.term(len(y), given.d))
    return wrap(Explicit(_form(blocks, h + h_data, terms, None)))


def directed(given: Parameters, steps: int) -> GaussianDAG:
    from sparseggm.laws.directed.law import DirectedLaw

    given.require_steps(steps)
    d, m, n = given.d, given.m, steps * (given.d + given.m)
    memory.require(64 * steps * (d + m) ** 2, f"A DAG of {steps:,} steps")
    x = np.arange(steps * d, dtype=np.int32).reshape(steps, d)
    y = x.size + np.arange(steps * m, dtype=np.int32).reshape(steps, m)
    system = given.window(0, steps)
    variances, intercept, arcs = np.empty(n), np.empty(n), []
    for equations, causes, effects in (
        (_start(given), x[:1, :0], x[:1]),
        (_dynamics(given, steps), x[:-1], x[1:]),
        (_residuals(system.observation, system.observation_cov, offsets_of(system)[1]), x, y),
    ):
        variances[effects], intercept[effects] = equations.variances, equations.values
        parents = np.hstack([causes, effects])[:, None]
        weights, parents, children = np.broadcast_arrays(
            -equations.rows, parents, effects[..., None]
        )
        is_arc = (weights != 0) & (parents != children)
        arcs.append((weights[is_arc], parents[is_arc], children[is_arc]))
    weights, parents, children = map(np.concatenate, zip(*arcs, strict=True))
    B = sparse.csr_array((weights, (parents, children)), shape=(n, n))
    return wrap(DirectedLaw(SeriesLabels(steps, d, m), compressed(B), variances, intercept))


def _independent(C: Values, R: Values, y: Values) -> Equations:
    """Restate y[t] = C z + noise of covariance R."""
    shape, diagonal = (len(y), *C.shape[1:]), R.diagonal(axis1=1, axis2=2)
    memory.require(16 * y.size * (shape[2] + 1), f"A graphical model of {len(y):,} steps")
    unused = np.zeros((1, shape[2], 0))
    system = System(
        unused, unused, C, R, bool(np.count_nonzero(R) > np.count_nonzero(diagonal)), False
    )
    out = Equations(np.zeros(shape), np.full(y.shape, np.inf), np.zeros(y.shape))
    y.flags.writeable = False
    separate(system, y, Sensors.empty(system), *out)
    return out


def _residuals(maps: Values, covariances: Values, offsets: Values) -> Equations:
    """Restate effect - map·cause = offset + noise, with z the cause and then the effect."""
    steps, size, causes = maps.shape
    rows = np.empty((steps, size, causes + size))
    rows[..., :causes], rows[..., causes:] = -maps, np.eye(size)
    return _independent(rows, covariances, offsets + np.zeros((max(steps, len(covariances)), size)))


def _start(given: Parameters) -> Equations:
    """Restate what is left of x[0] without its flat directions. Their pivots go missing."""
    mean, root, _, pivots = given.start
    rows = np.eye(given.d)
    rows[:, pivots] -= _flat_directions(given).T
    values = rows @ mean
    values[pivots] = np.nan
    return _independent(rows[None], (root.T @ root)[None], values[None])


def _flat_directions(given: Parameters) -> Values:
    """Return them as rows that are the identity at their pivots."""
    _, _, diffuse, pivots = given.start
    return diffuse / diffuse[:, pivots].diagonal()[:, None]


def _dynamics(given: Parameters, steps: int) -> Equations:
    system = given.window(0, steps - 1)
    G = system.noise_root
    return _residuals(system.transition, G.mT @ G, offsets_of(system)[0])


def _prior_blocks(given: Parameters, steps: int) -> tuple[Values, Values, float, list[Term]]:
    """Return each step's blocks of J (left of the diagonal, on it, right of it), h, the sum of the
    noises' log precisions, and J's terms."""
    d, terms = given.d, []
    memory.require(128 * steps * d * d, f"A graphical model of {steps:,} steps")
    blocks, h, logdet = np.zeros((steps, 3, d, d)), np.zeros((steps, d)), 0.0
    if len(given.start.diffuse) < d:
        start = _start(given)
        blocks[:1, 1], h[:1] = start.information("the covariance of x[0]")
        logdet -= np.log(start.variances[np.isfinite(start.variances)]).sum()
        terms.append(start.term(1, d))
    if steps > 1:
        dynamics = _dynamics(given, steps)
        pairs, pulls = dynamics.information("B·transition_cov·Bᵀ at step {}")
        logdet -= (steps - 1) * np.log(dynamics.variances).sum(axis=1).mean()
        terms.append(dynamics.term(steps - 1, d))
        h[:-1] += pulls[:, :d]
        h[1:] += pulls[:, d:]
        blocks[:-1, 1] += pairs[:, :d, :d]
        blocks[1:, 1] += pairs[:, d:, d:]
        blocks[:-1, 2] = pairs[:, :d, d:]
        blocks[1:, 0] = pairs[:, :d, d:].mT
    return blocks, h, logdet, terms


def _free_paths(given: Parameters, steps: int) -> Values:
    """Return the noiseless path along each flat direction of x[0], which the prior leaves flat."""
    paths = np.zeros((len(given.start.diffuse), steps, given.d))
    paths[:, 0] = _flat_directions(given)
    for path in paths:
        propagate(given.system.transition, path)
    if not np.isfinite(paths).all():
        raise OverflowError(
            f"The transition is explosive, so over {steps:,} steps the diffuse prior's flat "
            "directions leave the range of floating point. posterior(y) does not need them."
        )
    return paths.reshape(len(paths), -1).T


def _form(blocks: Values, h: Values, parts: list[Term], paths: Values | None) -> CanonicalForm:
    steps, d = h.shape
    columns = (np.arange(steps)[:, None] + [-1, 0, 1]).ravel()[1:-1]
    starts = np.clip(3 * np.arange(steps + 1) - 1, 0, len(columns))
    J = sparse.bsr_array((blocks.reshape(-1, d, d)[1:-1], columns, starts), shape=(h.size, h.size))
    nodes, terms = GridLabels(h.shape), Terms(tuple(parts))
    J = checked(J.tocsr(), nodes.label)
    null_space = None if paths is None else read_null_space(paths, J, nodes)
    precision = Precision(J, Structure.of(J.pattern, null_space), terms, nodes.label)
    return CanonicalForm(precision, nodes, terms, nodes.align(h.ravel(), "h"))
