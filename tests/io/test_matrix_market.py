import gzip
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from sparseggm.io import matrix_market
from sparseggm.io.source import FileError, Source
from tests.io.mutations import mutated

BANNER = "%%MatrixMarket matrix coordinate real symmetric\n"
CLEAN = BANNER + "% a comment\n3 3 5\n1 1 2.5\n2 1 -1\n2 2 3\n3 2 -1.25\n3 3 4e0\n"
J = [[2.5, -1, 0], [-1, 3, -1.25], [0, -1.25, 4]]


def read(path):
    source = Source(path)
    return matrix_market.read_matrix(source, matrix_market.read_header(source))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        "\n" + CLEAN.upper(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \n\n").replace(" ", " \t"),
        CLEAN.rstrip() + " ",
        CLEAN.replace("2.5", "+0.25D+01"),
        CLEAN.replace("2 2 3", "% among the values\n2.0 2e0 3. % after one"),
        CLEAN.replace("2 1", "1 2"),
        CLEAN.replace("3 3 5", "3 3 7") + "1 2 -1\n2 3 -1.25\n",
        CLEAN.replace("3 3 5", "3 3 6").replace("2 2 3", "2 2 1\n2 2 2"),
        CLEAN.replace("comment", "Müller").encode("latin-1"),
        gzip.compress(CLEAN.encode(), mtime=0),
        "%%MatrixMarket matrix array real symmetric\n3 3\n2.5\n-1\n0\n3\n-1.25\n4\n",
    ],
    ids=range(15),
)
def test_every_spelling_gives_the_same_matrix(write, content):
    assert read(write("J.mtx", content)).toarray().tolist() == J


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2.5", "2,5", "line 4: the value '2,5' .* decimal point"),
        ("2.5", "nan", "line 4: .* not a finite number"),
        ("2.5", "1e999", "line 4: .* not a finite number"),
        ("2.5", "2.5.1", "line 4: .* not a finite number"),
        ("2.5", "2.5e", "line 4: .* not a finite number"),
        ("2.5", "2.5 1", "line 4: expected 'row column value'"),
        ("2 1 -1", "2 1", "line 5: expected 'row column value'"),
        ("2 1 -1", "2 1-1", "line 5: expected 'row column value'"),
        ("2 1 -1", "2 0 -1", "line 5: expected a column from 1 to 3"),
        ("2 1 -1", "2.5 1 -1", "line 5: expected a row from 1 to 3"),
        ("2 1 -1", "4 1 -1", "line 5: expected a row from 1 to 3"),
        ("2 1 -1", f"{2**64 + 1} 1 -1", "line 5: expected a row from 1 to 3"),
        ("3 3 4e0\n", "", "line 7: the file ends after 4 of the 5 entries"),
        ("3 3 5", "3 3 2000000000", "line 8: the file ends after 5 of the 2,000,000,000"),
        ("3 3 5", "3 3 4", "line 8: there are more entries than the 4"),
        ("3 3 5", "3 3 6\n1 2 -2", r"line 4: .* \(1, 2\) is -2.0 and entry \(2, 1\) is -1.0"),
        ("3 3 5", "3 3", "line 3: expected the sizes"),
        ("3 3 5", "3 -3 5", "line 3: expected a size"),
        ("3 3 5", "3 4 5", "line 3: a symmetric matrix is square"),
        ("3 3 5", f"{10**12} {10**12} 5", "line 3: the declared size.* too large"),
        ("real", "rational", "line 1: unknown kind"),
        (BANNER, "", "line 1: a Matrix Market file .* begins with"),
        (CLEAN, BANNER, "line 1: the file ends before its sizes"),
        (CLEAN, "", "line 1: the file is empty"),
    ],
)
def test_faults_name_the_file_and_line(write, old, new, message):
    with pytest.raises(FileError, match=f"J.mtx, {message}"):
        read(write("J.mtx", CLEAN.replace(old, new)))


def test_a_truncated_gzip_file_is_refused(write):
    with pytest.raises(FileError, match="gzip data is cut short"):
        read(write("J.mtx.gz", gzip.compress(CLEAN.encode())[:-9]))


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("fault", ["x", "inf"])
def test_a_fault_deep_in_a_long_file_names_its_line(write, ending, fault):
    lines = [BANNER.strip(), "9 9 70000", *["1 1 1", "% note"] * 70_000]
    lines[120_000] = f"1 1 {fault}"
    with pytest.raises(FileError, match=f"line 120001: the value '{fault}'"):
        read(write("J.mtx", ending.join(lines)))


def test_public_matrices_match_scipy(mmread, data, write):
    paths = [p for p in data.glob("matri*/*.mtx") if p.stem not in ("c", "skew_fp64", "fullrsa")]
    assert len(paths) == 14
    for path in paths:
        assert (read(path) != sparse.coo_array(mmread(path))).nnz == 0
    assert read(data / "matrix_market/fullrsa.mtx").toarray().tolist() == [[1.3, 3.4], [3.4, 7.7]]


def column(write, words):
    text = f"%%MatrixMarket matrix array real general\n{len(words)} 1\n" + "\n".join(words)
    return read(write("h.mtx", text)).data


@pytest.mark.parametrize("style", ["%r", "%.6g", "%.18e", "%.30e"])
def test_numbers_round_as_python_rounds_them(write, style):
    numbers = np.random.default_rng(0).integers(-(2**63), 2**63, 5000).view(float)
    words = [style % x for x in numbers[np.isfinite(numbers)].tolist()]
    assert column(write, words).tolist() == list(map(float, words))


@given(st.integers(2**52, 2**53 - 1), st.integers(0, 40), st.integers(-1, 1))
def test_ties_round_to_even(write, significand, shift, nudge):
    tie = ((2 * significand + 1) << shift) * 10**6 + nudge
    words = [f"{tie}e-6", str(tie // 10**6), f"{significand}.5", "4.9e-324", "1e-400", "-0"]
    assert column(write, words).tolist() == list(map(float, words))


@settings(max_examples=300)
@given(mutated(CLEAN.encode()))
def test_a_damaged_file_is_refused_or_read_as_written(write, content):
    try:
        matrix = read(write("J.mtx", content))
    except FileError as error:
        assert re.search(r"J\.mtx, line \d+: [^\n]+$", str(error))
        return
    lines = [line.split(b"%")[0].decode().split() for line in content.splitlines()[1:]]
    (n, _, count), *entries = ([float(w.lower().replace("d", "e")) for w in x] for x in lines if x)
    assert matrix.shape == (n, n) and len(entries) == count
    written = {(i, j, x) for i, j, x in entries} | {(j, i, x) for i, j, x in entries}
    assert set(zip(matrix.row + 1, matrix.col + 1, matrix.data, strict=True)) == written
