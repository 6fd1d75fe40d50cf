"""The evidence as a function of named parameters, for other people's optimisers and samplers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from sparseggm.errors import ConvergenceError
from sparseggm.fitting.callback import differentiable
from sparseggm.fitting.likelihoods import Likelihood
from sparseggm.fitting.newton import NoModeError
from sparseggm.fitting.observed import Observed
from sparseggm.fitting.parameters import POSITIVE, Domain, Named, Parameters, checked_domains
from sparseggm.fitting.problem import INVALID, Problem
from sparseggm.fitting.protocol import Model
from sparseggm.labels import Nodes
from sparseggm.labels.arrays import MatrixLike
from sparseggm.labels.values import Data
from sparseggm.linalg.arrays import Values

if TYPE_CHECKING:
    import jax


class Evidence:
    """The function log p(y | parameters), and its gradient.

    Parameters
    ----------
    build : callable
        Takes the parameters by name, and returns the prior: a model of any form, always on the
        same nodes, or a `StateSpaceModel`.
    y : array_like or mapping
        The data, as for `GraphicalModel.observe`. NaN is missing.
    H : sparse matrix or array_like, optional
        A row for each y, and a column for each node.
    parameters : mapping, optional
        Bounds or priors, as for `fit_parameters`. Values outside the bounds are then invalid. The
        priors' densities are not included.
    nodes : labels, optional
        The node of each y, in place of H.
    noise_variance : float or array_like, optional
        Of Gaussian data. With neither this nor `likelihood`, it is one more parameter.
    likelihood : Likelihood, optional
        For other data. The evidence is then Laplace's approximation.

    Examples
    --------
    >>> import sparseggm as sg
    >>> evidence = sg.Evidence(lambda tau: sg.iid(1, precision=tau), [2.0], noise_variance=1)
    >>> round(evidence(tau=1), 4), round(evidence.gradient(tau=1)["tau"], 4)
    (-2.2655, -0.25)
    """

    def __init__(
        self,
        build: Callable[..., Model],
        y: Data,
        H: MatrixLike | None = None,
        *,
        parameters: Mapping[str, Domain] | None = None,
        nodes: Nodes = None,
        noise_variance: Data | None = None,
        likelihood: Likelihood | None = None,
    ) -> None:
        self._problem = Problem(build, Observed(y, H, nodes, noise_variance, likelihood))
        self._domains = {} if parameters is None else checked_domains(parameters)
        self._problem.check_names(self._domains, partial=True)

    def __call__(self, /, **values: ArrayLike) -> float:
        """Return the log evidence.

        Parameters
        ----------
        **values : float or array_like
            Each parameter of `build`, and "noise_variance" or the likelihood's "size" if free.

        Returns
        -------
        float
            As `log_evidence` or `laplace` gives it.

        Raises
        ------
        ValueError
            If the values make an invalid model.

        Examples
        --------
        >>> import sparseggm as sg
        >>> round(sg.Evidence(lambda: sg.iid(1), [2.0])(noise_variance=1), 4)
        -2.2655
        """
        return self._at(values, with_gradient=False)[0]

    def gradient(self, /, **values: ArrayLike) -> Named:
        """Return the derivative of the log evidence in each parameter.

        It calls `build` twice for each number. One selected inverse serves them all, unless they
        move the model's constraints. A state-space model is filtered twice for each.

        Parameters
        ----------
        **values : float or array_like
            As for the evidence itself.

        Returns
        -------
        dict
            A number or an array for each name, on the parameter's own scale.

        Examples
        --------
        >>> import sparseggm as sg
        >>> slopes = sg.Evidence(lambda: sg.iid(1), [2.0]).gradient(noise_variance=1)
        >>> round(slopes["noise_variance"], 6)
        0.25
        """
        return self._at(values, with_gradient=True)[1]

    def to_jax(self) -> Callable[..., jax.Array]:
        """Return the same function for JAX, such as for a `numpyro.factor`.

        Returns
        -------
        callable
            It takes the same keywords, and works under `jax.grad`, `jax.jit` and `jax.vmap`. It has
            first derivatives only. Where the values make the prior or the posterior invalid, it
            gives −∞: call the evidence itself to see why.

        Examples
        --------
        >>> import sparseggm as sg
        >>> evidence = sg.Evidence(lambda: sg.iid(1), [2.0]).to_jax()  # doctest: +SKIP
        """
        return differentiable(self._for_sampler, self._problem.check_names)

    def _for_sampler(
        self, values: Mapping[str, ArrayLike], with_gradient: bool
    ) -> tuple[float, Named]:
        """Return −∞ and no gradient at an invalid point. Bad or separated data are still raised."""
        try:
            parameters, theta = self._read(values)
            model = self._problem.build(parameters.named(theta))
        except INVALID:
            return -np.inf, {}
        self._match(model, values)
        try:
            return self._at(values, with_gradient, model)
        except NoModeError:
            raise
        except (*INVALID, ConvergenceError):
            return -np.inf, {}

    def _at(
        self, values: Mapping[str, ArrayLike], with_gradient: bool, model: Model | None = None
    ) -> tuple[float, Named]:
        self._problem.check_names(values)
        problem, (parameters, theta) = self._problem, self._read(values)
        model = problem.build(parameters.named(theta)) if model is None else model
        self._match(model, values)
        evaluation = problem.evaluate(parameters.named(theta), model)
        if not with_gradient:
            return evaluation.log_evidence, {}
        slopes = problem.slopes(parameters, theta, evaluation)
        return evaluation.log_evidence, parameters.named(slopes.gradient)

    def _read(self, values: Mapping[str, ArrayLike]) -> tuple[Parameters, Values]:
        known = dict.fromkeys(self._problem.dispersions, POSITIVE) | self._domains
        parameters = Parameters(
            {name: known.get(name, (-np.inf, np.inf)) for name in values}, values
        )
        return parameters, parameters.vector(values, "value", closed=True)

    def _match(self, model: Model, values: Mapping[str, object]) -> None:
        self._problem.match(model, values)
        for name in self._problem.dispersions:
            if name not in values:
                raise ValueError(f"{name} is free, so it needs a value too, as in {name}=1.0.")
