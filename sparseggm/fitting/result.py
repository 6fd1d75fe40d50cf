"""What `fit_parameters` returns."""

from __future__ import annotations

from typing import TYPE_CHECKING, Generic, TypeVar, cast

import numpy as np
from scipy.special import ndtri

from sparseggm.errors import import_extra
from sparseggm.fitting.averaged import IntegratedPosterior
from sparseggm.fitting.integration import Components
from sparseggm.fitting.mixture import Mixture, Prediction
from sparseggm.fitting.optimum import Optimum
from sparseggm.fitting.parameters import Named, Parameters
from sparseggm.fitting.problem import Problem
from sparseggm.labels.arrays import MatrixLike
from sparseggm.lazy import Lazy, once
from sparseggm.linalg.arrays import Values
from sparseggm.models.distribution import Distribution
from sparseggm.models.gaussian import Gaussian
from sparseggm.models.information import InformationModel
from sparseggm.models.leave_one_out import LeaveOneOut, cross_validate
from sparseggm.models.marginals import interval_tails

if TYPE_CHECKING:
    import pandas as pd

M = TypeVar("M", covariant=True)  # the prior's class
P = TypeVar("P", covariant=True)  # the posterior's


class Fit(Lazy, Generic[M, P]):
    """Fitted parameters, and the posterior at them.

    Attributes
    ----------
    parameters : dict
        The estimate of each parameter.
    std : dict
        Its standard error, from the curvature. That is NaN at a bound, and infinite if the data do
        not determine the parameter.
    log_evidence : float
        At the estimates, without the parameters' priors.
    prior : model
        What `build` returns at the estimates.

    Examples
    --------
    >>> import sparseggm as sg
    >>> sg.fit_parameters(lambda: sg.iid(1, precision=0), [1, 3], [[1], [1]], parameters={})
    <Fit: noise_variance = 2 ± 2.8; log evidence -2.112086>
    """

    def __init__(self, problem: Problem, parameters: Parameters, optimum: Optimum) -> None:
        self._problem, self._space, self._optimum = problem, parameters, optimum
        z, variances = optimum.trial.z, optimum.covariance.diagonal()
        self._z_std = np.where(optimum.at_bound | optimum.undetermined, np.inf, np.sqrt(variances))
        self._theta = parameters.bounded(z)
        self._std = np.where(optimum.at_bound, np.nan, self._z_std * parameters.jacobian(z))
        self.parameters: Named = parameters.named(self._theta)
        self.std: Named = parameters.named(self._std)
        self.log_evidence: float = optimum.trial.evaluation.log_evidence
        self.prior = cast(M, optimum.trial.model)

    @property
    def posterior(self) -> P:
        """The posterior at the estimates: a model, or the result of a chain's `smooth`.

        Examples
        --------
        >>> import sparseggm as sg
        >>> level = lambda: sg.iid(1, precision=0)
        >>> fit = sg.fit_parameters(level, [1, 3], [[1], [1]], parameters={})
        >>> fit.posterior.mean().round(6)
        array([2.])
        """
        return self._posterior

    @once
    def _posterior(self) -> P:
        evaluation = self._optimum.trial.evaluation
        evaluation.warn_if_poor()
        posterior = evaluation.posterior()
        if isinstance(self.prior, Gaussian) and isinstance(posterior, InformationModel):
            return cast(P, posterior.to_gaussian())
        return cast(P, posterior)

    def interval(self, name: str, level: float = 0.95) -> tuple[float | Values, float | Values]:
        """Return a parameter's confidence interval, which lies inside its bounds.

        It is Wald's, on the log or logit scale. With no standard error, it is the bounds.

        Parameters
        ----------
        name : str
            The parameter.
        level : float, default 0.95
            The coverage.

        Returns
        -------
        tuple
            The lower end and the upper, each in the parameter's shape.

        Examples
        --------
        >>> import sparseggm as sg
        >>> level = lambda: sg.iid(1, precision=0)
        >>> fit = sg.fit_parameters(level, [1, 3], [[1], [1]], parameters={})
        >>> [round(end, 1) for end in fit.interval("noise_variance", 0.5)]
        [0.8, 5.2]
        """
        if name not in self.parameters:
            raise ValueError(f"No parameter is named {name!r}. They are {list(self.parameters)}.")
        lower, upper = (self._space.named(end)[name] for end in self._intervals(level))
        return lower, upper

    def summary(self, *, level: float = 0.95) -> pd.DataFrame:
        """Return a table of the parameters. For fixed effects, see the posterior's `summary`.

        Parameters
        ----------
        level : float, default 0.95
            The intervals' coverage.

        Returns
        -------
        pandas.DataFrame
            A row for each number: its estimate, std, lower, upper, and a note if it ended at a
            bound or is not determined.

        Examples
        --------
        >>> import sparseggm as sg
        >>> level = lambda: sg.iid(1, precision=0)
        >>> fit = sg.fit_parameters(level, [1, 3], [[1], [1]], parameters={})
        >>> list(fit.summary())
        ['estimate', 'std', 'lower', 'upper', 'note']
        """
        lower, upper = self._intervals(level)
        columns = {"estimate": self._theta, "std": self._std, "lower": lower, "upper": upper}
        table = import_extra("pandas").DataFrame(columns, list(self._space.labels()))
        return table.assign(note=self._notes())

    def predict(self, A: MatrixLike, *, level: float = 0.95) -> Prediction:
        """Return the mean and an interval for each row of Ax, on the data's scale.

        For counts that is a rate per unit of exposure, and for proportions a probability, with no
        offset. The interval is for that quantity: it leaves out the noise of a new datum.

        Parameters
        ----------
        A : sparse matrix or array_like
            Rows like those of H, or one of them.
        level : float, default 0.95
            The posterior probability of each interval.

        Returns
        -------
        Prediction
            The `mean`, `lower` and `upper` of each row.

        Examples
        --------
        >>> import sparseggm as sg
        >>> level, counts = lambda: sg.iid(1, precision=0), sg.Poisson(exposure=50)
        >>> fit = sg.fit_parameters(level, [100], parameters={}, likelihood=counts)
        >>> [round(rate, 2) for rate in fit.predict([1])]
        [2.0, 1.64, 2.42]
        """
        if not isinstance(self.prior, Distribution):
            raise TypeError("A state-space model has no rows to predict: call fit.prior.forecast.")
        tails = interval_tails(level)
        mean, variance = cast(Distribution, self.posterior).predict(A)
        mixture = Mixture(np.ones(1), np.atleast_2d(mean), np.atleast_2d(np.sqrt(variance)))
        return mixture.prediction(self._problem.observed.likelihood, tails, not np.ndim(mean))

    def leave_one_out(self) -> LeaveOneOut:
        """Return the distribution of each datum given the others, at the fitted parameters.

        Returns
        -------
        LeaveOneOut
            As `GraphicalModel.leave_one_out` returns it.

        Raises
        ------
        TypeError
            Unless the data are Gaussian, and observe a graphical model.

        Examples
        --------
        >>> import sparseggm as sg
        >>> level = lambda: sg.iid(1, precision=0)
        >>> fit = sg.fit_parameters(level, [1, 3], [[1], [1]], parameters={})
        >>> fit.leave_one_out().mean.round(6)
        array([3., 1.])
        """
        y, H, nodes, noise, likelihood = self._problem.observed
        if likelihood is not None or not isinstance(self.prior, Distribution):
            raise TypeError(
                "leave_one_out is for Gaussian data on a graphical model. A state-space model's "
                "filter gives innovations instead."
            )
        noise = self.parameters["noise_variance"] if noise is None else noise
        return cross_validate(self._optimum.trial.evaluation.point.model, y, H, nodes, noise)

    def integrate(self) -> IntegratedPosterior:
        """Return the posterior averaged over the parameters, as INLA does it [1]_.

        Returns
        -------
        IntegratedPosterior
            A mixture of the posteriors at some dozens or hundreds of values.

        Raises
        ------
        ValueError
            Unless every parameter has a prior, and there are at most eight.

        References
        ----------
        .. [1] H. Rue, S. Martino and N. Chopin, "Approximate Bayesian inference for latent Gaussian
           models by using integrated nested Laplace approximations", JRSS B 71, 2009.

        Examples
        --------
        >>> import sparseggm as sg
        >>> from scipy.stats import expon
        >>> fit = sg.fit_parameters(
        ...     lambda std: sg.iid(4, precision=std**-2), [3, -3, 1, -1], noise_variance=1,
        ...     parameters={"std": expon()})
        >>> [round(x, 1) for x in fit.integrate().parameters["std"]]
        [1.8, 0.8]
        """
        return IntegratedPosterior(Components(self._problem, self._space, self._optimum))

    def _intervals(self, level: float) -> Values:
        return self._space.bounded(
            self._optimum.trial.z + np.outer(ndtri(interval_tails(level)), self._z_std)
        )

    def _notes(self) -> list[str]:
        flags = zip(self._optimum.at_bound, self._optimum.undetermined, strict=True)
        return [
            "at its bound" if bound else "not determined" if flat else "" for bound, flat in flags
        ]

    def __repr__(self) -> str:
        rows = zip(self._space.labels(), self._theta, self._std, self._notes(), strict=True)
        parts = [
            f"{name} = {x:.4g} " + (f"({note})" if note else f"± {std:.2g}")
            for name, x, std, note in rows
        ]
        return f"<Fit: {', '.join(parts) or 'no parameters'}; log evidence {self.log_evidence:.6f}>"
