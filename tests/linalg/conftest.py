import pytest

from sparseggm import threads
from sparseggm.linalg import recent


@pytest.fixture
def many_parts(monkeypatch):
    """Send small matrices down the paths of large ones: fronts, many parts, bundles, threads."""
    monkeypatch.setattr("sparseggm.linalg.analysis.TINY", 0)
    monkeypatch.setattr("sparseggm.linalg.analysis.SET_UP_FLOPS", 0)
    monkeypatch.setattr("sparseggm.linalg.analysis.COLUMN_FLOPS", 4)  # only forests
    monkeypatch.setattr("sparseggm.structure.subtrees.SMALLEST_TASK", 1.0)
    monkeypatch.setattr("sparseggm.linalg.engine.sweeps.THREADED_WORK", 1e5)
    monkeypatch.setattr(threads, "SMALLEST_SHARE", 10)
    monkeypatch.setattr(threads, "_cap", 3)
    recent.forget()
    yield
    recent.forget()
