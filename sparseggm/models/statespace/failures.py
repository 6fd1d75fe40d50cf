"""The errors that a pass of the recursion ends in, in the user's labels."""

from typing import NoReturn

import numpy as np

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.kernels.chains import square_root
from sparseggm.kernels.chains.statespace import System
from sparseggm.linalg.arrays import Values
from sparseggm.models.statespace.parameters import Parameters
from sparseggm.tolerances import INACCURATE


class RoundOffError(ArithmeticError):
    """Round-off may matter under noiseless sensors, so the series needs `statespace.noiseless`."""


def fail(given: Parameters, system: System, status: int, step: int, diffuse: Values) -> NoReturn:
    """Raise what a status of the square-root form stands for."""
    if status == square_root.UNDETERMINED:
        refuse_undetermined(given, system, diffuse)
    if status == square_root.DOUBTFUL:
        raise RoundOffError
    if status == square_root.OVERSHOT:
        raise OverflowError(
            f"Over the gap before step {step} the prediction grows so far beyond the noise "
            "that correcting it would leave only round-off. Is the transition explosive? "
            "Take the data on each side of the gap as a series of their own."
        )
    raise OverflowError(
        f"By step {step} the state or the log-likelihood has outgrown floating point. "
        "Is the transition explosive, or are the data on another scale?"
    )


def refuse_undetermined(given: Parameters, system: System, diffuse: Values) -> NoReturn:
    opening = "The data never pin down the diffuse start"
    directions, scales = np.abs(diffuse[:, : given.d]), system.scales[-1, : given.d]
    if not directions.any(axis=1).all():
        raise NotPositiveDefiniteError(
            f"{opening}: the transition forgets a part of it before any observation sees it. "
            "Pass a Gaussian as initial."
        )
    unseen = directions.any(axis=0) & (scales == 0)
    shares = unseen * 1.0 if unseen.any() else directions[0] * scales
    owners = [f"{term.kind or 'the model'} (component {k})" for k, term in enumerate(given.terms)]
    owners = np.repeat(owners, [term.size for term in given.terms]).tolist()
    involved = dict.fromkeys(owners[i] for i in np.flatnonzero(shares > INACCURATE * shares.max()))
    if len(involved) > 1 and not unseen.any():
        raise NotPositiveDefiniteError(
            f"{opening}: {' and '.join(involved)} cannot be told apart. Observe more, or drop "
            "what they share, such as a constant regressor beside a trend, or a harmonic of two "
            "seasonals."
        )
    index = int(shares.argmax())
    owner = f", in {owners[index]}," if len(given.terms) > 1 else ""
    raise NotPositiveDefiniteError(
        f"{opening}: state {given.labels.state(index)}{owner} still has infinite variance at the "
        "end. Observe more, drop a state that the others duplicate, or pass a Gaussian as initial."
    )


def refuse_infinite(y: Values) -> None:
    if len(where := np.argwhere(np.isinf(y))):
        raise ValueError(
            f"y{where[0].tolist()} is {y[tuple(where[0])]}. "
            "Data must be finite; NaN marks a missing entry."
        )
