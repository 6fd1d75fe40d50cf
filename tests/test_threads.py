import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import sparseggm as sg
from sparseggm import threads


@pytest.fixture(autouse=True)
def default_cap():
    yield
    sg.set_threads(None)


def test_overlapping_guards_restore_blas():
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["filepath"] in guarded}

    guarded = {pool["filepath"] for pool in threads._blas().info()}
    with threadpool_limits(2, "blas"):
        first, second = threads.serial_blas(), threads.serial_blas()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert counts() == {1}
        second.__exit__(None, None, None)
        assert counts() == {2}


def test_answers_do_not_depend_on_the_number_of_threads():
    def answers(count):
        sg.set_threads(count)
        model = sg.grid((250, 250), diagonal=0.1)
        return np.vstack([model.variance(), model.sample(20, rng=0)])

    np.testing.assert_allclose(answers(1), answers(5), atol=1e-12)


def test_a_bad_cap_is_refused():
    with pytest.raises(ValueError, match="at least 1"):
        sg.set_threads(0)
