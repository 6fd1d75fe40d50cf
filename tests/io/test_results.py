import csv
import io

import numpy as np
import pytest

from sparseggm.io import results
from sparseggm.io.names import Names
from sparseggm.labels import GridLabels, as_labels


def written(values, nodes=None):
    stream = io.BytesIO()
    results.write_rows(stream, values, nodes)
    return stream.getvalue().decode()


def test_numbers_are_the_shortest_that_read_back():
    rng = np.random.default_rng(0)
    bits = np.append(rng.integers(-(2**63), 2**63, 20_000), np.arange(100))
    tens = [float(f"1e{power}") for power in range(-323, 309)]
    everyday = [0.0, -0.0, *rng.normal(0, 100, 2000).round(3), *np.arange(200)]
    numbers = np.concatenate([bits.view(float), 2.0 ** np.arange(-1074, 1024), tens, everyday])
    numbers = numbers[np.isfinite(numbers)]
    assert written(numbers[:, None]).split() == [
        repr(x).removesuffix(".0") for x in numbers.tolist()
    ]


@pytest.mark.parametrize(
    "nodes",
    [
        as_labels(None, 12),
        GridLabels((3, 4)),
        GridLabels((5,)).take([4, 1]),
        as_labels(["=1+1", "'=1+1", "+a", "-a", "@a", "\ta", "a;=b", 'a "b", c', "a\nb", "é", -1]),
        as_labels([("u", 1), ("u", "1"), ("a, b", ("c", 2)), "007", "7"]),
    ],
)
def test_rows_name_their_nodes_and_run_no_formula(nodes, monkeypatch):
    monkeypatch.setattr(results, "BLOCK", 3)
    values = np.arange(2.0 * len(nodes)).reshape(-1, 2) / 7
    rows = list(csv.reader(io.StringIO(written(values, nodes))))
    assert [Names(nodes).label(row[0]) for row in rows] == list(nodes)
    assert [list(map(float, row[1:])) for row in rows] == values.tolist()
    assert not any(row[0][0] in "=+-@\t" for row in rows if row[0] != "-1")


def test_an_overflow_is_not_printed():
    with pytest.raises(ValueError, match="too large"):
        written(np.array([[np.inf]]))
