"""State-space models. The peers are asked for the states' means and covariances only."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.datasets import co2, nile
from statsmodels.tsa.statespace import kalman_smoother
from statsmodels.tsa.statespace.structural import UnobservedComponents

import sparseggm as sg
from bench.peers import optional

# State size, sensors and steps.
JOBS = [
    (1, 1, 1_000_000),
    pytest.param(4, 1, 200_000, marks=pytest.mark.headline),
    (16, 8, 20_000),
    (64, 1, 2_000),
]

simdkalman, filterpy = optional("simdkalman"), optional("filterpy.kalman")


def contenders(y, A, Q, C, R, initial):
    """Return our model and statsmodels', each ready to run."""
    ours = sg.StateSpaceModel(
        transition=A, transition_cov=Q, observation=C, observation_cov=R, initial=initial
    )
    theirs = kalman_smoother.KalmanSmoother(len(C), len(A))
    theirs.bind(y)
    theirs["transition"], theirs["state_cov"], theirs["selection"] = A, Q, np.eye(len(A))
    theirs["design"], theirs["obs_cov"] = C, R
    theirs.initialize(initial)
    theirs.smoother_output = kalman_smoother.SMOOTHER_STATE | kalman_smoother.SMOOTHER_STATE_COV
    return ours, theirs


def random_job(d, m, steps, missing):
    rng = np.random.default_rng(d + m)
    A, G, C = rng.normal(size=(d, d)), rng.normal(size=(d, 2 * d)), rng.normal(size=(m, d))
    A *= 0.95 / np.abs(np.linalg.eigvals(A)).max()
    y = rng.normal(size=(steps, m))
    y[rng.random(y.shape) < missing] = np.nan
    return y, *contenders(y, A, G @ G.T / d, C, np.eye(m), "stationary")


@pytest.fixture(params=["smooth", "log-likelihood"])
def contest(request, race):
    """Race one of the two jobs. A short job is timed over `calls`."""

    def run(name, y, ours, theirs, *, diffuse=0, calls=1):
        def repeated(function, *args):
            return lambda: [function(*args) for _ in range(calls)][-1]

        smooth = request.param == "smooth"
        results = race(
            f"{request.param}, {name}" + f", {calls} calls" * (calls > 1),
            ours=repeated(ours.smooth if smooth else ours.log_likelihood, y),
            peers={"statsmodels": repeated(theirs.smooth if smooth else theirs.loglike)},
        )
        found, expected = results["ours"], results["statsmodels"]
        if smooth:
            assert_allclose(found.mean, expected.smoothed_state.T, rtol=1e-6, atol=1e-6)
            assert_allclose(found.covariance, expected.smoothed_state_cov.T, rtol=1e-6, atol=1e-6)
        else:  # statsmodels counts a 2π for each diffuse state, and KFAS does not
            assert_allclose(found - diffuse * np.log(2 * np.pi) / 2, expected)

    return run


@pytest.mark.parametrize(("d", "m", "steps"), JOBS)
def test_dense(contest, d, m, steps):
    contest(f"d = {d}, m = {m}, {steps:,} steps, 10% missing", *random_job(d, m, steps, 0.1))


def test_nile(contest):
    y = nile.load().data["volume"].to_numpy(copy=True)[:, None]
    job = y, *contenders(y, [[1.0]], [[1469.1]], [[1.0]], [[15099.0]], "diffuse")
    contest("Nile", *job, diffuse=1, calls=500)


def test_seasonal_arma(contest):
    """The square-root form on a larger state, with too many gaps to settle."""
    A, B = np.eye(26, k=1), np.zeros((26, 1))
    A[0, 0], B[[0, 1, 24, 25], 0] = 0.5, (1, 0.4, 0.5, 0.2)
    rng = np.random.default_rng(0)
    y = np.where(rng.random((5000, 1)) < 0.1, np.nan, rng.normal(size=(5000, 1)))
    job = y, *contenders(y, A, B @ B.T, np.eye(1, 26), [[0.0]], "stationary")
    contest("ARMA(1, 25), 10% missing", *job)


def test_trend_and_season(contest):
    """A diffuse start, and noise in three of thirteen states."""
    A, C = np.eye(13, k=-1), np.zeros((1, 13))
    A[:3], C[0, [0, 2]] = 0, 1
    A[0, :2], A[1, 1], A[2, 2:] = 1, 1, -1
    y = np.random.default_rng(0).normal(size=(10_000, 1)).cumsum(axis=0)
    y[20::10] = np.nan
    job = y, *contenders(y, A, np.diag([1, 0.01, 0.1] + [0] * 10), C, [[1.0]], "diffuse")
    contest("trend and monthly season", *job, diffuse=13)


@pytest.mark.parametrize("d", [1, 2, 4])
def test_many_series(race, d):
    """A trend of order d."""
    A, Q, C, P = np.eye(d) + np.eye(d, k=1), np.diag(0.1 ** np.arange(1, d + 1)), np.eye(1, d), 10
    rng = np.random.default_rng(0)
    Y = rng.normal(size=(10_000, 50)).cumsum(axis=1)
    Y[rng.random(Y.shape) < 0.1] = np.nan
    start = sg.Gaussian(0, P * np.eye(d))
    ours = sg.StateSpaceModel(
        transition=A, transition_cov=Q, observation=C, observation_cov=1, initial=start
    )

    def theirs():
        peer = simdkalman.KalmanFilter(A, Q, C, 1.0)
        return peer.smooth(Y, None, P * np.eye(d), observations=False).states

    results = race(
        f"smooth 10,000 series of 50 steps, d = {d}, 10% missing",
        ours=lambda: ours.smooth(Y[..., None]),
        peers={"simdkalman": simdkalman and theirs},
    )
    if simdkalman:
        found, expected = results["ours"], results["simdkalman"]
        assert_allclose(found.mean.ravel(), expected.mean.ravel(), atol=1e-6)
        assert_allclose(found.covariance.ravel(), expected.cov.ravel(), atol=1e-6)


@pytest.mark.parametrize("steered", [False, True], ids=["plain", "with an input"])
def test_updates(race, steered):
    """A target in the plane. filterpy predicts before it updates, so it starts a step earlier."""
    A, Q, C, R = np.eye(4) + np.eye(4, k=2), 0.1 * np.eye(4), np.eye(2, 4), np.eye(2) + 0.5
    rng = np.random.default_rng(0)
    y, inputs = rng.normal(size=(10_000, 2)), rng.normal(size=(10_001, 4)) * steered
    start = sg.Gaussian(inputs[0], A @ A.T + Q)
    model = sg.StateSpaceModel(
        transition=A, transition_cov=Q, observation=C, observation_cov=R, initial=start
    )

    def ours():
        state = model.start()
        for reading, c in zip(y, inputs[1:], strict=True):
            state = state.update(reading, transition_offset=c) if steered else state.update(reading)
        return state.mean

    def theirs():
        state = filterpy.KalmanFilter(4, 2)
        state.x, state.F, state.Q, state.H, state.R, state.B = np.zeros(4), A, Q, C, R, np.eye(4)
        for reading, c in zip(y, inputs, strict=False):
            state.predict(c if steered else None)
            state.update(reading)
        return state.x

    job = "10,000 updates, d = 4, m = 2" + ", each with an offset" * steered
    results = race(job, ours=ours, peers={"filterpy": filterpy and theirs})
    if filterpy:
        assert_allclose(results["ours"], results["filterpy"])


def test_fitting_co2(race):
    """statsmodels has its default start, which is approximately diffuse and its quickest."""
    y, weeks = co2.load().data["co2"], 365.25 / 7

    def build(noise, level, slope, season):
        cycle = sg.series.seasonal(weeks, season, harmonics=3)
        return sg.series.trend(level, slope) + cycle + sg.series.noise(noise)

    def theirs():
        cycle = [{"period": weeks, "harmonics": 3}]
        return UnobservedComponents(y, "lltrend", freq_seasonal=cycle).fit(disp=False)

    variances = dict.fromkeys(["noise", "level", "slope", "season"], (0, np.inf))
    results = race(
        "fit a trend, three harmonics and noise to the weekly CO₂",
        ours=lambda: sg.fit_parameters(build, y, parameters=variances),
        peers={"statsmodels": theirs},
    )
    assert results["ours"].log_evidence >= build(*results["statsmodels"].params).log_likelihood(y)
