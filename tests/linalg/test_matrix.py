import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from sparseggm.linalg.matrix import checked

C = np.array([[2, -1, 0], [-1, 3, -1], [0, -1, 4]])


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.float32, np.longdouble])
@pytest.mark.parametrize("kind", [sp.coo_array, sp.coo_matrix])
def test_every_format_and_type(form, dtype, kind):
    matrix = checked(kind(C.astype(dtype)).asformat(form))
    assert_array_equal(matrix.to_dense(), C)
    assert [array.dtype for array in matrix] == [np.int32, np.int32, np.float64]


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_untidy_input_is_tidied_and_left_alone(index_type):
    data = np.array([-1.0, 0, 1, 1, -1, 3, -1, 4, -1])
    indices, indptr = (np.array(a, index_type) for a in ([1, 2, 0, 0, 2, 1, 0, 2, 1], [0, 4, 7, 9]))
    J = sp.csr_array((data.copy(), indices.copy(), indptr.copy()))
    J.has_canonical_format = True  # stale flags are not believed
    matrix = checked(J)
    assert_array_equal(matrix.to_dense(), C)
    assert len(matrix.data) == 7
    assert_array_equal(J.data, data)
    assert_array_equal(J.indices, indices)


def test_duplicates_do_not_overflow_a_narrow_type():
    assert checked(sp.coo_array((np.int8([100, 100]), ([0, 0], [0, 0])))).data == [200]


def test_the_copy_is_private():
    J = sp.csc_array(C.astype(float))
    matrix = checked(J)
    J.data[:] = 0
    assert_array_equal(matrix.to_dense(), C)


def test_round_off_is_averaged():
    matrix = checked([[1e6, 1.0, 1e-14], [1.0 + 2e-8, 1, 0], [0, 0, 1]])
    assert matrix.is_symmetric()
    assert matrix.to_dense()[0, 1] == pytest.approx(1 + 1e-8, rel=1e-14)


@pytest.mark.parametrize("form", [np.array, sp.csr_array, sp.csc_array, sp.coo_array])
@pytest.mark.parametrize(
    ("J", "message"),
    [
        ([[2, -1], [0, 2]], r"J\['a', 'b'\] = -1.0.*Pass both triangles"),
        ([[2, 0], [-1, 2]], r"J\['b', 'a'\] = -1.0"),
        ([[2, 1], [1.001, 2]], "not symmetric"),
        ([[2, np.nan], [0, 2]], r"J\['a', 'b'\] = nan"),
        ([[2, 0], [0, np.inf]], r"J\['b', 'b'\] = inf"),
        ([[2, 1j], [-1j, 2]], r"complex: J\['.', '.'\]"),
        ([[1, 2, 3], [4, 5, 6]], r"square.*\(2, 3\)"),
    ],
)
def test_faults_are_named_in_the_users_labels(J, message, form):
    with pytest.raises(ValueError, match=message):
        checked(form(np.array(J)), "ab".__getitem__)


@pytest.mark.parametrize("J", [3.0, [1, 2], [[1, 2], [3]], [["1"]], None, np.ones((2, 2, 2))])
def test_things_that_are_no_matrix(J):
    with pytest.raises(ValueError, match="J must be"):
        checked(J)


@pytest.mark.parametrize(
    ("field", "place", "value"),
    [("indices", 1, 3), ("indices", 1, -1), ("indptr", 1, 99), ("indptr", 2, 1), ("indptr", 3, 99)],
)
def test_corrupt_indices_never_reach_a_kernel(field, place, value):
    J = sp.csr_array(C)
    getattr(J, field)[place] = value
    with pytest.raises(ValueError, match="corrupt"):
        checked(J)


@given(st.data())
def test_any_one_sided_change_is_noticed(data):
    n = data.draw(st.integers(2, 6))
    J = data.draw(arrays(np.int8, (n, n), elements=st.integers(-1, 1))).astype(float)
    J = J + J.T
    assert_array_equal(checked(J).to_dense(), J)
    i, j = data.draw(st.permutations(range(n)))[:2]
    J[i, j] = data.draw(st.sampled_from([0, 1, 2, -1, -2]).filter(lambda value: value != J[j, i]))
    with pytest.raises(ValueError, match="not symmetric"):
        checked(J)
