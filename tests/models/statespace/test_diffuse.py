"""Diffuse starts that the first data barely determine, against generalised least squares."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag, solve_triangular

import sparseggm as sg

AHEAD = 5


@dataclass
class Structural:
    """One sensor, with a row of C for each step of the data and AHEAD more."""

    A: np.ndarray
    G: np.ndarray
    C: np.ndarray
    noise: float
    y: np.ndarray

    @property
    def model(self):
        return sg.StateSpaceModel(
            transition=self.A,
            noise_gain=self.G,
            transition_cov=1,
            observation=self.C[:, None] if np.ptp(self.C, axis=0).any() else self.C[0],
            observation_cov=self.noise,
            initial="diffuse",
        )

    def least_squares(self, steps, times):
        """Return log p(y[:steps]), and the mean and a covariance factor of x at each time."""
        d, r = self.G.shape
        state, states, rows = np.eye(d, d + r * len(self.C)), {}, []
        for t, c in enumerate(self.C):
            states[t] = state if t in times else None
            rows.append(c @ state)
            state = self.A @ state
            state[:, d + r * t : d + r * (t + 1)] = self.G
        seen = np.flatnonzero(~np.isnan(self.y[:steps]))
        rows, y = np.array(rows)[seen], self.y[seen]
        shocks = np.hstack([rows[:, d:], self.noise**0.5 * np.eye(len(seen))])
        # Contrasts that are free of x[0] first, which allows for data with no noise of their own.
        Q, R = np.linalg.qr(rows[:, :d], mode="complete")
        fit, contrasts = solve_triangular(R[:d], Q[:, :d].T), Q[:, d:].T
        basis, T = np.linalg.qr((contrasts @ shocks).T)
        scores = solve_triangular(T.T, contrasts @ y, lower=True)
        logdet = np.log(np.abs([*R.diagonal(), *T.diagonal()])).sum()
        laws = []
        for t in times:
            start, rest = states[t][:, :d] @ fit, np.pad(states[t][:, d:], [(0, 0), (0, len(seen))])
            rest -= start @ shocks
            laws.append((start @ y + rest @ basis @ scores, rest - rest @ basis @ basis.T))
        return -logdet - (len(scores) * np.log(2 * np.pi) + scores @ scores) / 2, laws


def rotation(period):
    angle = 2 * np.pi / period
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def series(steps, missing):
    rng = np.random.default_rng(steps)
    y = 300 + 8 * np.cos(np.arange(steps) / 9) + rng.normal(size=steps)
    y[1:][rng.random(steps - 1) < missing] = np.nan
    return y


def seasonal(period, harmonics, steps, missing, *, trend=2, change=0.01, noise=0.5):
    cycles = [rotation(period / (j + 1)) for j in range(harmonics)]
    A = block_diag(np.eye(trend) + np.eye(trend, k=1), *cycles)
    G = np.diag([0.2, 1e-3][:trend] + [change] * 2 * harmonics)
    C = np.tile([1.0, 0][:trend] + [1, 0] * harmonics, (steps + AHEAD, 1))
    return Structural(A, G, C, noise, series(steps, missing))


STEP = np.arange(160 + AHEAD)
YEAR = 1987 + STEP / 12


def fourier(period, harmonics):
    angles = 2 * np.pi / period * np.outer(STEP, np.arange(1, harmonics + 1))
    return np.hstack([np.cos(angles), np.sin(angles)])


def regression(X, missing, level=0.0):
    C = np.column_stack([np.ones(len(X)), X])
    d = C.shape[1]
    return Structural(np.eye(d), level * np.eye(d, 1), C, 2.0, series(160, missing))


def arima(X, missing, moving_average):
    """Regression with ARIMA(1, 1, 1) errors, and so no sensor noise."""
    A = block_diag([[1.6, 1], [-0.6, 0]], np.eye(X.shape[1]))
    G = np.eye(len(A), 2) @ [[1], [moving_average]]
    return Structural(A, G, np.c_[np.ones(len(X)), 0 * STEP, X], 0.0, series(160, missing))


CASES = {
    "quarterly": lambda gaps: seasonal(4, 1, 40, gaps, trend=1),
    "monthly": lambda gaps: seasonal(12, 5, 130, gaps),
    "fixed hourly": lambda gaps: seasonal(24, 8, 130, gaps, trend=1, change=0),
    "weekly": lambda gaps: seasonal(52.18, 6, 150, gaps),
    "daily": lambda gaps: seasonal(365.25, 5, 420, gaps),
    "noiseless season": lambda gaps: seasonal(120.5, 4, 200, gaps, noise=0),
    "short Fourier": lambda gaps: regression(np.c_[fourier(4, 1), fourier(6, 2)], gaps),
    "long Fourier": lambda gaps: regression(np.c_[STEP, fourier(150.5, 6)], gaps, 0.1),
    "calendar year": lambda gaps: regression(np.c_[YEAR, YEAR**2], gaps),
    "intervention": lambda gaps: regression(np.c_[STEP > 130, YEAR, STEP < 110], gaps, 0.3),
    "wild units": lambda gaps: regression(np.c_[1e14 * np.sin(STEP), 1e-17 * STEP], gaps, 0.3),
    "ARIMA": lambda gaps: arima(np.c_[fourier(130, 4), STEP > 120], gaps, 0.3),
    "narrow bump": lambda gaps: regression(np.exp(-((STEP - 90.0) ** 2) / 2), gaps),
    "ARIMA with a bump": lambda gaps: arima(np.exp(-(((STEP[:, None] - 90) / 9) ** 2)), gaps, 0.3),
    "non-invertible ARIMA": lambda gaps: arima(np.c_[YEAR, STEP > 120], gaps, 2.5),
}


def assert_law(mean, covariance, law):
    deviation = np.linalg.norm(law[1], axis=1)
    scale = deviation + 1e-5 * np.abs(law[0]) + 1e-300
    assert_allclose((mean - law[0]) / scale, 0, atol=1e-6)
    assert_allclose((covariance - law[1] @ law[1].T) / scale / scale[:, None], 0, atol=1e-6)


@pytest.mark.parametrize("gaps", [0, 0.35])
@pytest.mark.parametrize("name", CASES)
def test_every_query(name, gaps):
    case = CASES[name](gaps)
    model, y, steps = case.model, case.y, len(case.y)
    times = [0, 3, steps // 2, steps - 1]
    likelihood, (*laws, future) = case.least_squares(steps, [*times, steps + AHEAD - 1])
    smoothed, filtered, ahead = model.smooth(y), model.filter(y), model.forecast(y, AHEAD)
    found = [each.log_likelihood for each in (smoothed, filtered, ahead)]
    assert_allclose([*found, model.log_likelihood(y)], likelihood, rtol=0, atol=1e-7)
    draws = model.sample(y, 600, rng=0)
    for t, law in zip(times, laws, strict=True):
        assert_law(smoothed.mean[t], smoothed.covariance[t], law)
        for weights in (*np.eye(len(case.A)), case.C[t]):
            deviation = np.linalg.norm(weights @ law[1]) + 1e-9 * abs(weights @ law[0])
            errors = (draws[:, t] - law[0]) @ weights
            assert abs(errors.mean()) <= 0.2 * deviation
            assert errors.std() == pytest.approx(deviation, rel=0.15, abs=1e-6)
    assert_law(ahead.mean[-1], ahead.covariance[-1], future)
    signal = np.linalg.norm(case.C[-1] @ future[1]) ** 2
    assert_allclose(ahead.observation_variance[-1], signal + case.noise, 1e-7)
    assert_allclose(ahead.observation_mean[-1], case.C[-1] @ future[0], 1e-8)
    t = steps * 7 // 8
    assert_law(filtered.mean[t], filtered.covariance[t], case.least_squares(t + 1, [t])[1][0])


def test_the_filter_answers_for_the_states_that_are_determined_so_far():
    case = regression(np.c_[YEAR, STEP > 130], 0.2, 0.3)
    without = replace(case, A=np.eye(2), G=case.G[:2], C=case.C[:, :2])
    filtered = case.model.filter(case.y)
    assert np.isinf(filtered.variance[0]).all()
    assert np.isinf(filtered.variance[:131, 2]).all()
    assert np.isfinite(filtered.variance[135:]).all()
    for t in 8, 60, 130:
        law = without.least_squares(t + 1, [t])[1][0]
        assert_law(filtered.mean[t, :2], filtered.covariance[t, :2, :2], law)


def test_the_filter_does_not_take_round_off_for_an_observation():
    """A quarter turn shows the second state at odd steps alone, but cos(π/2) is not quite zero."""
    case = seasonal(4, 1, 12, 0, trend=0, change=0)
    case.y[1:7:2] = np.nan
    filtered = case.model.filter(case.y)
    assert_allclose(filtered.variance[:7:2, 0], 0.5 / np.arange(1, 5))
    assert_allclose(filtered.mean[2, 0], (case.y[2] - case.y[0]) / 2)
    assert np.isinf(filtered.variance[:7:2, 1]).all()
    assert np.isfinite(filtered.variance[7:]).all()


GROWING = {
    "exponential": np.exp(0.4 * STEP),
    "compound": np.c_[1.1**STEP, 1.3**STEP],
    "power": np.c_[STEP**5.0, STEP**12.0],
    "bumps": np.exp(-(((STEP[:, None] - [40, 90]) / 9) ** 2)),
}


@pytest.mark.parametrize("level", [0, 0.3])
@pytest.mark.parametrize("gaps", [0, 0.35])
@pytest.mark.parametrize("name", GROWING)
def test_a_regressor_that_grows_counts_from_its_first_rows(name, gaps, level):
    case = regression(GROWING[name], gaps, level)
    filtered = case.model.filter(case.y)
    for t in 8, 25, 60, 100, 159:
        likelihood, (law,) = case.least_squares(t + 1, [t])
        assert_law(filtered.mean[t], filtered.covariance[t], law)
        assert_allclose(case.model.log_likelihood(case.y[: t + 1]), likelihood, 1e-9)
    smoothed, times = case.model.smooth(case.y), [0, 1, 30]
    for t, law in zip(times, case.least_squares(160, times)[1], strict=True):
        assert_law(smoothed.mean[t], smoothed.covariance[t], law)


def test_the_filter_does_not_take_a_regressor_of_round_off_for_an_observation():
    case = replace(regression(fourier(4, 1), 0), A=np.eye(2), G=np.zeros((2, 1)), C=fourier(4, 1))
    case.y[1:9:2] = np.nan
    filtered = case.model.filter(case.y)
    assert_allclose(filtered.variance[:9:2, 0], 2 / np.arange(1, 6))
    assert np.isinf(filtered.variance[:9, 1]).all()
    assert_law(filtered.mean[9], filtered.covariance[9], case.least_squares(10, [9])[1][0])


@pytest.mark.parametrize("name", ["observation", "observation_cov", "transition", "transition_cov"])
def test_matrices_that_meet_no_datum_decide_nothing(name):
    rng = np.random.default_rng(0)
    y, given = rng.normal(size=(20, 2)), np.tile([[1, 0.5], [0.5, 2]], (30, 1, 1))
    y[[1, 12]] = np.nan
    spoilt = given.copy()
    spoilt[[1, 12, 25] if name.startswith("observation") else 25, 1, 1] = 1e37
    if name == "transition":
        spoilt[25, 0, 1] = 1e37
    rest = {"transition": np.eye(2), "transition_cov": 1, "observation_cov": 1}
    rest |= {"observation": [[1, 1], [1, -2]], "initial": "diffuse"}
    found, expected = (sg.StateSpaceModel(**rest | {name: M}).filter(y) for M in (spoilt, given))
    assert_allclose(found.covariance, expected.covariance, 1e-12)
    assert_allclose(found.log_likelihood, expected.log_likelihood, 1e-12)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e3, 1e9])
def test_a_half_turn_has_one_state_in_any_units(unit):
    A = np.diag([1, unit]) @ rotation(2) @ np.diag([1, 1 / unit])
    case = Structural(A, np.diag([1, unit]), np.eye(1, 2), 1, series(40, 0))
    with pytest.raises(sg.NotPositiveDefiniteError, match="state 1"):
        case.model.smooth(case.y)


def test_the_filter_keeps_its_digits_while_the_variance_is_huge():
    case = seasonal(365.25, 2, 100, 0, trend=1)
    filtered = case.model.filter(case.y)
    assert filtered.variance[20].max() > 1e7
    assert_law(filtered.mean[20], filtered.covariance[20], case.least_squares(21, [20])[1][0])


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("gaps", [0, 0.4])
@pytest.mark.parametrize(
    "case",
    [
        seasonal(12, 6, 160, 0),  # the last harmonic has one state too many
        seasonal(5, 3, 160, 0),  # the third harmonic is the second
        regression(0.3 * np.eye(4)[STEP % 4], 0, 0.1),  # a dummy for every quarter, and a level
        regression(np.c_[YEAR, 0.1 * STEP], 0, 0.1),
    ],
    ids=["Nyquist", "alias", "dummies", "two clocks"],
)
def test_states_that_only_round_off_tells_apart_are_refused(case, gaps, noise):
    with pytest.raises(sg.NotPositiveDefiniteError, match="never pin down"):
        replace(case, noise=noise).model.log_likelihood(series(160, gaps))


def test_round_off_that_grows_in_a_gap_determines_nothing():
    """(1, 3) is never seen, and decays, so that the error in it comes to dominate."""
    A, y = np.array([[1.3, -0.4], [0.9, -0.2]]), np.r_[1, np.full(40, np.nan), np.ones(20)]
    with pytest.raises(sg.NotPositiveDefiniteError, match="never pin down"):
        Structural(A, np.eye(2), np.array([[0.3, -0.1]]), 1, y).model.smooth(y)


@pytest.mark.parametrize("roots", [(0.9, 0.3), (1.2, 0.9), (1, 0.5, -0.2)])
def test_steps_before_the_first_datum_only_stretch_the_start(roots):
    d, y = len(roots), series(30, 0)
    A = np.vstack([-np.poly(roots)[1:], np.eye(d - 1, d)])
    model = Structural(A, np.eye(d, 1), np.eye(1, d), 1, y).model
    late, prompt = model.smooth(np.r_[np.full(100, np.nan), y]), model.smooth(y)
    stretch = 100 * np.log(np.abs(roots)).sum()
    assert_allclose(late.log_likelihood, prompt.log_likelihood - stretch, 1e-11)
    assert_allclose(late.mean[100:], prompt.mean, 1e-9)
    assert_allclose(late.covariance[100:], prompt.covariance, 1e-9, 1e-11)


@pytest.mark.parametrize("initial", ["diffuse", "stationary"])
def test_redundant_sensors_add_nothing_whatever_their_correlation(initial):
    """Two gauges, then their mean and their difference in other units."""
    mix = np.array([[1, 0], [0, 1], [0.5, 0.5], [1000, -1000]])
    y = np.random.default_rng(0).normal(size=(40, 2))
    y[5, 1] = y[9] = np.nan
    every = np.c_[y, y @ mix[2:].T]
    for correlation in [*np.linspace(-0.99, 0.99, 23), 0.9999, 0.999999]:
        R = np.array([[1, 2 * correlation], [2 * correlation, 4]])
        two, four = (
            sg.StateSpaceModel(
                transition=0.8,
                transition_cov=1,
                observation=rows @ [[1], [0.7]],
                observation_cov=rows @ R @ rows.T,
                initial=initial,
            )
            for rows in (mix[:2], mix)
        )
        assert_allclose(four.log_likelihood(every), two.log_likelihood(y), 1e-9)
        assert_allclose(four.smooth(every).mean, two.smooth(y).mean, atol=1e-8)


@pytest.mark.parametrize(("period", "harmonics"), [(4, 1), (8, 2), (12, 3)])
def test_a_noiseless_copy_of_a_sensor_adds_nothing_to_a_seasonal(period, harmonics):
    case, rng = seasonal(period, harmonics, 100, 0, change=0, noise=0), np.random.default_rng(0)
    twins = sg.StateSpaceModel(
        transition=case.A,
        transition_cov=case.G**2,
        observation=np.outer([1, 3.3], case.C[0]),
        initial="diffuse",
    )
    for _ in range(40):
        y = np.where(rng.random(100) < 0.4, np.nan, case.y)
        assert_allclose(twins.log_likelihood(np.outer(y, [1, 3.3])), case.model.log_likelihood(y))
