"""The evidence under JAX and NumPyro, in a process of its own, since JAX forbids later forks."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import sparseggm as sg
from tests.fitting.cases import one_way


@pytest.mark.slow
def test_in_a_new_process():
    if not (os.environ.get("REQUIRE_JAX") or find_spec("numpyro")):
        pytest.skip("needs JAX and NumPyro")
    subprocess.run([sys.executable, "-m", "tests.fitting.test_jax"], check=True)


def test_the_error_without_jax_names_the_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    with pytest.raises(ImportError, match="pip install jax"):
        sg.Evidence(*one_way()).to_jax()


def check_transformations(rel):
    import jax

    evidence = sg.Evidence(*one_way())
    function, values = evidence.to_jax(), {"variance": 0.5, "noise_variance": 2.0}
    value, slopes = jax.jit(jax.value_and_grad(lambda given: function(**given)))(values)
    assert float(value) == pytest.approx(evidence(**values), rel=rel)
    assert jax.tree.map(float, slopes) == pytest.approx(evidence.gradient(**values), rel=rel)

    def along(variance):
        return function(variance=variance, noise_variance=2)

    values, slopes = jax.vmap(jax.value_and_grad(along))(np.array([0.5, -1, 0, np.nan]))
    assert values.tolist() == pytest.approx([float(value), -np.inf, -np.inf, -np.inf])
    assert slopes[0] != 0 and not slopes[1:].any()

    each = sg.Evidence(lambda p: sg.iid(2, precision=p), [1.0, 2.0], noise_variance=1).to_jax()
    assert jax.grad(lambda p: each(p=p))(np.ones(2)).tolist() == pytest.approx(
        [0.125, -0.25], rel=1e-5
    )
    with pytest.raises(ValueError, match="wrong"):
        function(wrong=1.0)


def check_the_manual():
    """Its NumPyro example is fenced as `py`, so that it runs only here."""
    page, names = (Path(__file__).parents[2] / "docs/parameters.md").read_text("utf-8"), {}
    for code in re.findall(r"^```(?:python|py)\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        exec(code, names)
    for name, draws in names["chain"].get_samples().items():
        mean, std = names["average"].parameters[name]
        assert abs(draws.mean() - mean) < 0.5 * std


if __name__ == "__main__":
    import jax

    check_transformations(rel=1e-6)
    jax.config.update("jax_enable_x64", True)
    check_transformations(rel=1e-12)
    check_the_manual()
