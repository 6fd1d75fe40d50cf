"""The models of statsmodels' state-space examples, on their own data."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import sparseggm as sg

MACRO = sm.datasets.macrodata.load().data
LOGS = 100 * np.log(MACRO[["realgdp", "realcons", "realinv"]].to_numpy())
GROWTH = np.diff(LOGS, axis=0)
GROWTH[[3, 50, 51], 0] = GROWTH[100] = np.nan
GAPPY = np.where(np.arange(len(LOGS)) % 17 == 9, np.nan, LOGS[:, 0])
REGRESSORS = np.c_[MACRO.unemp, MACRO.year >= 1990]

STRUCTURAL = sm.tsa.UnobservedComponents
MODELS = {
    "trend and season": lambda: STRUCTURAL(GAPPY, "lltrend", seasonal=4),
    "smooth trend and cycle": lambda: STRUCTURAL(
        GAPPY, "strend", cycle=True, stochastic_cycle=True, damped_cycle=True
    ),
    "harmonics": lambda: STRUCTURAL(GAPPY, "rwdrift", freq_seasonal=[{"period": 7}]),
    "regression and AR": lambda: STRUCTURAL(
        GAPPY, "llevel", autoregressive=1, exog=REGRESSORS, mle_regression=False
    ),
    "ARMA": lambda: sm.tsa.SARIMAX(GROWTH[:, 0], order=(2, 0, 2), measurement_error=True),
    "seasonal ARMA": lambda: sm.tsa.SARIMAX(GROWTH[:, 0], seasonal_order=(1, 0, 1, 4)),
    "ARIMA": lambda: sm.tsa.SARIMAX(GAPPY, order=(2, 1, 0)),
    "drifting coefficients": lambda: sm.tsa.SARIMAX(
        GAPPY, REGRESSORS, time_varying_regression=True, mle_regression=False
    ),
    "dynamic factor": lambda: sm.tsa.DynamicFactor(GROWTH, 1, 2, error_order=1),
    "VARMA": lambda: sm.tsa.VARMAX(GROWTH[:, :2], order=(1, 1), trend="n"),
}
STATIONARY = "ARMA", "seasonal ARMA", "dynamic factor", "VARMA"


def translated(theirs, initial):
    def matrix(name):
        stack = np.moveaxis(getattr(theirs.ssm, name), -1, 0)
        return stack if len(stack) > 1 else stack[0]

    return sg.StateSpaceModel(
        transition=matrix("transition"),
        noise_gain=matrix("selection"),
        transition_cov=matrix("state_cov"),
        observation=matrix("design"),
        observation_cov=matrix("obs_cov"),
        initial=initial,
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", MODELS)
def test_example(name):
    theirs, initial = MODELS[name](), "stationary" if name in STATIONARY else "diffuse"
    theirs.update(theirs.start_params)
    theirs.ssm.initialize(initial)
    theirs.ssm.tolerance = theirs.ssm.loglikelihood_burn = 0
    expected, smoothed = theirs.ssm.smooth(), translated(theirs, initial).smooth(theirs.endog)
    extra = theirs.k_states * (initial == "diffuse") * np.log(2 * np.pi) / 2
    assert_allclose(smoothed.log_likelihood - extra, expected.llf, 1e-9)
    assert_allclose(smoothed.mean, expected.smoothed_state.T, 1e-7, 1e-6)
    assert_allclose(smoothed.covariance, expected.smoothed_state_cov.T, 1e-6, 1e-6)
