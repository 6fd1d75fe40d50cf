"""`fit_parameters`: from the user's arguments to the maximum of the evidence."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from itertools import compress
from typing import TYPE_CHECKING, TypeVar, overload

from numpy.typing import ArrayLike

from sparseggm.fitting.likelihoods import Likelihood
from sparseggm.fitting.objective import Objective
from sparseggm.fitting.observed import Observed
from sparseggm.fitting.optimum import find_optimum
from sparseggm.fitting.parameters import POSITIVE, Domain, Parameters, checked_domains
from sparseggm.fitting.problem import Problem
from sparseggm.fitting.protocol import Model, Posterior
from sparseggm.fitting.result import Fit
from sparseggm.fitting.start import valid_starts
from sparseggm.labels import Nodes
from sparseggm.labels.arrays import MatrixLike
from sparseggm.labels.values import Data
from sparseggm.progress import Progress

if TYPE_CHECKING:
    from sparseggm.models.distribution import Distribution
    from sparseggm.models.gaussian import Gaussian
    from sparseggm.models.graphical import GraphicalModel
    from sparseggm.models.statespace import StateSpaceModel
    from sparseggm.models.statespace.results import Smoothed

# This decrement leaves the evidence about 1e-7 nats off, which is within a fit's tolerance.
NEAR_THE_MODE = 1e-14

D = TypeVar("D", bound="Distribution")


@overload
def fit_parameters(
    build: Callable[..., StateSpaceModel],
    y: Data,
    *,
    parameters: Mapping[str, Domain],
    guess: Mapping[str, ArrayLike] | None = None,
) -> Fit[StateSpaceModel, Smoothed]: ...
@overload
def fit_parameters(  # type: ignore[overload-overlap]
    build: Callable[..., Gaussian],
    y: Data,
    H: MatrixLike | None = None,
    *,
    parameters: Mapping[str, Domain],
    guess: Mapping[str, ArrayLike] | None = None,
    nodes: Nodes = None,
    noise_variance: Data | None = None,
    likelihood: Likelihood | None = None,
) -> Fit[Gaussian, Gaussian]: ...
@overload
def fit_parameters(
    build: Callable[..., D],
    y: Data,
    H: MatrixLike | None = None,
    *,
    parameters: Mapping[str, Domain],
    guess: Mapping[str, ArrayLike] | None = None,
    nodes: Nodes = None,
    noise_variance: Data | None = None,
    likelihood: Likelihood | None = None,
) -> Fit[D, GraphicalModel]: ...
def fit_parameters(
    build: Callable[..., Model],
    y: Data,
    H: MatrixLike | None = None,
    *,
    parameters: Mapping[str, Domain],
    guess: Mapping[str, ArrayLike] | None = None,
    nodes: Nodes = None,
    noise_variance: Data | None = None,
    likelihood: Likelihood | None = None,
) -> Fit[Model, Posterior]:
    """Return the parameters that maximise the evidence, times their priors if they have any.

    With flat fixed effects, that is restricted maximum likelihood (REML).

    Parameters
    ----------
    build : callable
        Takes the parameters by name, and returns the prior: a model of any form, always on the
        same nodes, or a `StateSpaceModel`. A `ValueError` from it marks the values as invalid.
    y : array_like or mapping
        The data, as for `GraphicalModel.observe`. NaN is missing.
    H : sparse matrix or array_like, optional
        A row for each y, and a column for each node.
    parameters : mapping
        For each name, its bounds ``(low, high)``, or a frozen `scipy.stats` distribution as its
        prior.
    guess : mapping, optional
        Starting values, for any of them. A parameter is an array if its guess is one.
    nodes : labels, optional
        The node of each y, in place of H.
    noise_variance : float or array_like, optional
        Of Gaussian data. With neither this nor `likelihood`, it is fitted under that name, and may
        be listed in `parameters`. A `StateSpaceModel` has its own noise.
    likelihood : Likelihood, optional
        For other data, such as `Poisson`. The evidence is then Laplace's approximation.

    Returns
    -------
    Fit
        The estimates, their standard errors, and the posterior at them.

    Raises
    ------
    ValueError
        If the data, the bounds or a guess are invalid, or `build` does not take a name.
    ConvergenceError
        If no maximum is found. It holds the best values as its `parameters`.

    Warns
    -----
    UserWarning
        If the data do not determine a parameter.

    Examples
    --------
    >>> import numpy as np
    >>> import sparseggm as sg
    >>> fit = sg.fit_parameters(
    ...     lambda std: sg.iid(4, precision=std**-2), [3, -3, 1, -1], noise_variance=1,
    ...     parameters={"std": (0, np.inf)})
    >>> round(fit.parameters["std"], 3), round(fit.std["std"], 2)
    (2.0, 0.88)
    """
    problem = Problem(build, Observed(y, H, nodes, noise_variance, likelihood), NEAR_THE_MODE)
    domains, guess = checked_domains(parameters), {} if guess is None else guess
    if not isinstance(guess, Mapping):
        raise TypeError('guess must map names to starting values, as in {"range": 100}.')
    problem.check_names(domains)
    with Progress() as progress:
        # Only a model tells whether the data have parameters of their own.
        listed = Parameters(domains, guess)
        _, model = next(
            valid_starts(Objective(problem, listed, progress), listed.vector(guess, "guess"))
        )
        problem.match(model, domains)
        del model
        domains |= {name: POSITIVE for name in problem.dispersions if name not in domains}
        for name in guess.keys() - domains.keys():
            raise ValueError(
                f"guess has {name!r}, which is not among the parameters {list(domains)}."
            )
        everything = Parameters(domains, guess)
        optimum = find_optimum(
            Objective(problem, everything, progress), everything.vector(guess, "guess")
        )
    if names := list(compress(everything.labels(), optimum.undetermined)):
        warnings.warn(
            f"The data do not determine {', '.join(names)}: other values fit as well. Fix such a "
            "parameter in build, or give it a prior.",
            stacklevel=2,
        )
    return Fit(problem, everything, optimum)
