"""The `race` fixture: time sparseggm beside its peers, and print one table of ratios."""

import gc
import time
from numbers import Real
from pathlib import Path

import pytest

from sparseggm.linalg import recent

# OpenBLAS's and OpenMP's threads spin for a while after a call, and would slow the next contender.
PAUSE = 0.25

HERE = Path(__file__).resolve().parent
_rows, _notes = [], []


def pytest_addoption(parser):
    parser.addoption(
        "--matrix",
        metavar="FILE",
        help="race the orderings, backends and peers on this precision matrix (.mtx or .npz)",
    )


def pytest_configure(config):
    if not config.pluginmanager.hasplugin("benchmark"):
        raise pytest.UsageError('The benchmarks need: pip install ".[bench]"')
    config.option.benchmark_quiet = True  # our table has the peers too


def pytest_ignore_collect(collection_path, config):
    """Collect test_matrix.py alone if there is a matrix, and otherwise the other test files."""
    if collection_path.parent == HERE:
        name, has_matrix = collection_path.name, config.getoption("matrix", None) is not None
        # --doctest-modules would import the scripts, and so run them.
        if not name.startswith("test_") or (name == "test_matrix.py") != has_matrix:
            return True


def pytest_collection_modifyitems(config, items):
    """Mark all but the headline `extended`, and leave it out unless the user makes a choice."""
    rest = [item for item in items if not item.get_closest_marker("headline")]
    rest = [item for item in rest if HERE in item.path.parents]
    for item in rest:
        item.add_marker("extended")
    whole = any(Path(argument).resolve() == HERE for argument in config.args)
    if whole and not config.option.markexpr and not config.option.keyword:
        config.hook.pytest_deselected(items=rest)
        items[:] = [item for item in items if item not in rest]


@pytest.fixture
def race(benchmark):
    """Run the contenders in turn, a round at a time, and keep each one's best time.

    A contender is a function, or a pair (setup, function) whose setup is not timed, or None if it
    is not installed, or the reason why it is left out. Remembered orderings are dropped before each
    setup, so ours pays for its own. It returns the answers, and leaves the times in `race.times`.
    """

    def run(job, *, ours, peers, rounds=3):
        results, times = {}, {}

        def prepare(name, contender):
            results.pop(name, None)
            recent.forget()
            setup, function = contender if isinstance(contender, tuple) else (None, contender)
            args = [setup()] if setup else []
            gc.collect()
            time.sleep(PAUSE)
            return (name, function, args), {}

        def timed(name, function, args):
            start = time.perf_counter()
            results[name] = function(*args)
            times[name] = min(times.get(name, float("inf")), time.perf_counter() - start)

        def peers_then_prepare_ours():
            for name, peer in peers.items():
                if callable(peer) or isinstance(peer, tuple):
                    timed(*prepare(name, peer)[0])
            return prepare("ours", ours)

        timed(*prepare("ours", ours)[0])  # compiles; a peer's first round warms it likewise
        times.clear()
        benchmark.pedantic(timed, setup=peers_then_prepare_ours, rounds=rounds)
        benchmark.extra_info.update(job=job, seconds=dict(times))
        record(
            job,
            times["ours"],
            {name: times.get(name, peers[name]) for name in peers},
            format_seconds,
        )
        run.times = times
        return results

    return run


def repeated(count, function, *args):
    """Time tiny jobs in bulk, since the first after a pause finds cold caches. Each orders anew."""

    def run():
        for _ in range(count):
            recent.forget()
            result = function(*args)
        return result

    return run


@pytest.fixture
def report():
    """Add a row that is not a time to the table."""
    return record


@pytest.fixture(scope="session")
def note():
    """Add a line below the table."""
    return _notes.append


def record(job, ours, peers, unit):
    def text(value):
        return unit(value) if isinstance(value, Real) else f"({value})" if value else "missing"

    present = [value for value in peers.values() if isinstance(value, Real)]
    ratio = min(present) / ours if present else None
    _rows.append(
        [
            job,
            unit(ours),
            ", ".join(f"{name} {text(value)}" for name, value in peers.items()),
            "-" if ratio is None else f"{ratio:.2f}×" if ratio < 10 else f"{ratio:.0f}×",
        ]
    )


def format_seconds(value):
    scale, unit = (1, "s") if value >= 0.1 else (1e3, "ms") if value >= 1e-4 else (1e6, "µs")
    return f"{value * scale:.3g} {unit}"


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    if _rows:
        terminalreporter.section("ratios: best peer / sparseggm")
        for row in [["Job", "sparseggm", "Peers", "Ratio"], ["---"] * 4, *_rows]:
            terminalreporter.line(f"| {' | '.join(row)} |")
    for line in _notes:
        terminalreporter.line(line)
