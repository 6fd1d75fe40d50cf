"""The types that usage.py asserts are those that its values have."""

import runpy
import typing
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


def test_the_declared_types_are_true(monkeypatch):
    checked = []

    def assert_instance(value, kind):
        assert isinstance(value, np.ndarray if kind == NDArray[np.float64] else kind)
        checked.append(value)
        return value

    monkeypatch.setattr(typing, "assert_type", assert_instance)
    script = Path(__file__).with_name("usage.py")
    runpy.run_path(str(script))
    assert len(checked) == script.read_text("utf-8").count("assert_type(")
