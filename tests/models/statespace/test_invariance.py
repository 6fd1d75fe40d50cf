"""Units, origin, order and round-off change no answer."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sparseggm as sg
from tests.models.statespace.joint import problem
from tests.models.statespace.test_diffuse import CASES

SEEDS = range(24)


def random_case(seed):
    rng = np.random.default_rng(seed)
    d, m = rng.integers(2, 6), rng.integers(1, 4)
    r, w = rng.integers(m, d + m + 1).clip(max=d), m if m > d else rng.integers(0, m + 1)
    initial, varying = ("diffuse", "given")[seed % 2], ("", "C", "ACR")[seed % 3]
    return problem(seed, 40, d, m, r=r, w=w, initial=initial, varying=varying), rng


def model_of(case):
    start = "diffuse" if case.root is None else sg.Gaussian.from_linear(case.root, case.mean)
    return sg.StateSpaceModel(
        transition=case.A,
        transition_cov=case.G @ case.G.mT,
        observation=case.C,
        observation_cov=case.W @ case.W.mT,
        initial=start,
    )


def assert_same(new, old, back, shift=0, jacobian=0):
    """`back` takes the new states to the old, which are also moved by `shift`."""
    assert_allclose(new.log_likelihood - jacobian, old.log_likelihood, rtol=0, atol=1e-6)
    known = np.isfinite(old.variance).all(axis=1)
    assert (np.isfinite(new.variance).all(axis=1) == known).all()
    scale = old.std[known] + 0.01
    assert_allclose((new.mean @ back.T - shift - old.mean)[known] / scale, 0, atol=1e-6)
    change = back @ new.covariance[known] @ back.T - old.covariance[known]
    assert_allclose(change / scale[:, None] / scale[:, :, None], 0, atol=1e-6)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_units_and_order_of_states_and_sensors(form, seed):
    case, rng = random_case(seed)
    _, m, d = case.C.shape
    states, sensors = (rng.permutation(np.diag(10 ** rng.uniform(-9, 9, n))) for n in (d, m))
    back = np.linalg.inv(states)
    changed = replace(
        case,
        A=states @ case.A @ back,
        G=states @ case.G,
        C=sensors @ case.C @ back,
        W=sensors @ case.W,
        mean=states @ case.mean,
        root=None if case.root is None else states @ case.root,
    )
    y = case.y[:, sensors.argmax(axis=1)] * sensors.max(axis=1)
    jacobian = -np.isfinite(y).sum(axis=0) @ np.log(sensors.max(axis=1))
    jacobian += np.linalg.slogdet(states)[1] * (case.root is None)
    for job in "filter", "smooth":
        new, old = getattr(model_of(changed), job)(y), getattr(case.model, job)(case.y)
        assert_same(new, old, back, jacobian=jacobian)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_origin(form, seed):
    case, rng = random_case(seed)
    path = [1e6 * rng.normal(size=len(case.mean))]
    for A in case.A[:-1]:
        path.append(A @ path[-1])
    model = model_of(replace(case, mean=case.mean + path[0]))
    y = case.y + np.vecdot(case.C, np.array(path)[:, None])
    assert_same(model.smooth(y), case.model.smooth(case.y), np.eye(len(case.mean)), path)


@pytest.mark.parametrize("name", CASES)
def test_structural_models_in_other_units_and_with_other_round_off(name):
    case, rng = CASES[name](0.3), np.random.default_rng(0)
    d = len(case.A)
    states = rng.permutation(np.diag(10 ** rng.uniform(-6, 6, d)))
    back = np.linalg.inv(states)

    def rounded(matrix):
        return matrix * (1 + 2e-16 * rng.normal(size=matrix.shape))

    A, C = states @ case.A @ back, rounded(case.C) @ back
    changed = replace(case, A=A, G=rounded(states @ case.G), C=C)
    new, old = changed.model.smooth(rounded(case.y)), case.model.smooth(case.y)
    assert_same(new, old, back, jacobian=np.linalg.slogdet(states)[1])


@pytest.mark.parametrize("name", ["quarterly", "monthly", "fixed hourly", "daily"])
def test_round_off_in_place_of_zeros(name):
    case, rng = CASES[name](0.3), np.random.default_rng(0)
    A, C = (M + 1e-17 * rng.normal(size=M.shape) for M in (case.A, case.C))
    new = replace(case, A=A, C=C).model.smooth(case.y)
    assert_same(new, case.model.smooth(case.y), np.eye(len(A)))
