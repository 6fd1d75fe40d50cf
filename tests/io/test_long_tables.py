"""The kernel for long tables must agree with the readers of cells, on faults too."""

import re
import warnings
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sparseggm as sg
from sparseggm.io.source import FileError
from sparseggm.io.tables import long
from sparseggm.io.tables.values import Layout, read_observations
from sparseggm.kernels.text import scanning
from sparseggm.models.labels import GridLabels, as_labels
from tests.io.mutations import mutated


def observations(nodes):
    def read(path):
        found, values = read_observations(path, nodes, Layout())
        return list(found), values.tolist()

    return read


def graph(path):
    G = sg.read_graph(path)
    return list(G), list(G.edges(data=True))


NUMBERED = observations(as_labels(None, 5))
SAMPLES = {
    "plain.csv": (NUMBERED, "node,value\n4,1.5\n0,\n2,NA\n4,-2e-3\n1,7\n3,.25\n"),
    "bare.csv": (NUMBERED, "4,15\n0,2\n2,3\n1,7\n3,25"),
    "german.csv": (NUMBERED, "Levels\r\n;value;node\r\n0;1,5;4\r\n1;2;0\r\n2;-0,25;3\r\n\r\n"),
    "column.txt": (NUMBERED, "h\n1.5\nNA\n-2\n1e3\n7\n"),
    "cells.csv": (observations(GridLabels((2, 3))), ',0\n"(0, 1)",1\n"(1, 2)",2.5\n"(1, 0)",3\n'),
    "names.tsv": (
        observations(as_labels(["07", "é a", "b"])),
        "b\t1\n07\t\né a\t2\n b\t3\n07\t4\n",
    ),
    "names.csv": (graph, "from,to\n01,New York\nb,01\nb, c\nc,é\n"),
    "bare.edges": (graph, "# links\n10 2\n2 3\n3  10\n0 2\n2 10\n"),
    "weights.csv": (graph, ",target,source,weight\n0,1,2,0.5\n1,2,3,7\n2,3,10,1e-3\n3,4,1,2\n"),
    "map.gwt": (graph, "0 4 map ID\n1 2   0.5\n2 1   0.5\n2 3  7\n3 2  7\n"),
}


def outcome(read, path, **constants):
    with patch.multiple(long, **constants), warnings.catch_warnings(action="ignore"):
        try:
            return read(path)
        except FileError as error:
            return str(error)


def as_if_long(read, path):
    return outcome(read, path, LONG=0, CHUNK=9, FIRST_LINES=re.compile("(.*\n){,3}"))


@pytest.mark.parametrize("name", SAMPLES)
def test_the_kernel_reads_regular_tables(write, name):
    read, content = SAMPLES[name]
    path, verdicts, scan = write(name, content), [], scanning.scan_fields

    def watched(*arguments):
        verdicts.append(scan(*arguments))
        return verdicts[-1]

    with patch.object(scanning, "scan_fields", watched):
        assert as_if_long(read, path) == read(path)
    assert verdicts and scanning.ODD not in verdicts


@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=60)
@given(data=st.data())
def test_damage_below_the_first_lines_has_the_same_outcome(write, name, data):
    read, content = SAMPLES[name]
    lines = content.encode().splitlines(keepends=True)
    path = write(name, b"".join(lines[:3]) + data.draw(mutated(b"".join(lines[3:]))))
    assert as_if_long(read, path) == outcome(read, path, LONG=10**6)
