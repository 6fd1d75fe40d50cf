import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import toeplitz
from statsmodels.tsa.arima_process import arma_acovf

import sparseggm as sg

SEASONAL = [0.5, 0, 0, 0, 0, 0.3, -0.15]


@pytest.mark.parametrize("phi", [[], [0.0], [-0.9], [1.2, -0.5], [0.3, -0.2, 0.4, 0], SEASONAL])
def test_every_length_has_the_stationary_covariances(phi):
    for n in [*range(1, 17), 60]:
        covariance = toeplitz(arma_acovf(np.append(1, np.negative(phi)), [1], n, sigma2=2.5))
        J = sg.autoregressive(n, phi, noise_variance=2.5).J
        assert_allclose(J @ covariance, np.eye(n), atol=1e-12)
        assert (J != J.T).nnz == 0


def test_edges_are_differences_of_lags():
    assert sg.autoregressive(40, SEASONAL).markov_blanket(20) == {13, 14, 15, 19, 21, 25, 26, 27}


def test_it_is_the_state_space_model():
    y, phi = np.random.default_rng(0).normal(size=30), [1.2, -0.5]
    hidden = sg.StateSpaceModel(
        transition=[phi, [1, 0]],
        noise_gain=[1, 0],
        transition_cov=2,
        observation=[1, 0],
        initial="stationary",
    )
    assert_allclose(
        sg.autoregressive(30, phi, noise_variance=2).logpdf(y), hidden.log_likelihood(y)
    )


def test_no_steps():
    assert len(sg.autoregressive(0, [0.5])) == 0


@pytest.mark.parametrize("phi", [1, -1.1, [0.5, 0.5], [2, -1], [0.7, 0.2, 0.1], [0.1, 1.5]])
def test_coefficients_must_be_stationary(phi):
    with pytest.raises(sg.NotPositiveDefiniteError, match="not stationary"):
        sg.autoregressive(1, phi)


@pytest.mark.parametrize(
    ("n", "phi", "variance", "message"),
    [
        (-1, 0.5, 1, "n must"),
        (3, [np.nan], 1, "coefficients must"),
        (3, [[0.5]], 1, "coefficients must"),
        (3, 0.5, 0, "noise_variance must"),
    ],
)
def test_bad_arguments(n, phi, variance, message):
    with pytest.raises(ValueError, match=message):
        sg.autoregressive(n, phi, noise_variance=variance)
