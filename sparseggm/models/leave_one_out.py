"""Checking a model against its data."""

from typing import NamedTuple

import numpy as np

from sparseggm.labels import Nodes
from sparseggm.labels.arrays import MatrixLike
from sparseggm.labels.values import Data, numbers_of
from sparseggm.laws.base import LOG_2PI
from sparseggm.laws.covariance.law import CovarianceLaw
from sparseggm.laws.information.law import InformationLaw
from sparseggm.linalg.arrays import Values
from sparseggm.models.observations import NOISE, checked_noise, read_with_places


class LeaveOneOut(NamedTuple):
    """The distribution of each datum given all the others, in y's own shape and order.

    All three are NaN where y is missing. A datum that alone fixes a flat direction has a mean of
    NaN, an infinite variance and a log density of -inf.

    Attributes
    ----------
    mean : numpy.ndarray
        The prediction from the other data.
    variance : numpy.ndarray
        Of the datum about that prediction, with its noise.
    log_density : numpy.ndarray
        Of the datum under that distribution. Their sum scores the model.

    Examples
    --------
    >>> import sparseggm as sg
    >>> sg.iid(1).leave_one_out([2.0, 4.0], nodes=[0, 0], noise_variance=1).mean.round(6)
    array([2., 1.])
    """

    mean: Values
    variance: Values
    log_density: Values


def cross_validate(
    prior: InformationLaw | CovarianceLaw, y: Data, H: MatrixLike | None, nodes: Nodes, noise: Data
) -> LeaveOneOut:
    """Return the result of `InformationModel.leave_one_out`."""
    from sparseggm.laws.covariance.regression import Regression
    from sparseggm.laws.leave_one_out import leave_one_out

    rows, places = read_with_places(prior.nodes, y, H, nodes, {NOISE: noise})
    data = rows.with_noise(checked_noise(rows, rows.columns[NOISE]))
    if isinstance(prior, CovarianceLaw):
        miss, variance = Regression(prior, data).leave_one_out()
    else:
        miss, variance = leave_one_out(prior, data)
    log_density = -(LOG_2PI + np.log(variance) + np.nan_to_num(miss) ** 2 / variance) / 2
    shape = numbers_of(y, "y").shape
    result = LeaveOneOut(*(np.full(shape, np.nan) for _ in LeaveOneOut._fields))
    for array, values in zip(result, (rows.y - miss, variance, log_density), strict=True):
        array.put(places, values)
    return result
