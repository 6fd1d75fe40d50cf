"""What only a real process shows: imports, pipes, terminals and signals."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pytest

import sparseggm as sg

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")
ROOT = Path(__file__).parents[2]


def start(line, *flags, stderr=PIPE):
    return subprocess.Popen(
        [sys.executable, *flags, "-m", "sparseggm", *line.split()],
        cwd=ROOT,
        stdin=PIPE,
        stdout=PIPE,
        stderr=stderr,
        bufsize=0,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # background jobs ignore it
    )


def test_help_imports_nothing_heavy():
    out, imports = start("--help", "-X", "importtime").communicate()
    assert b"examples:" in out and b"argparse" in imports
    assert not any(name in imports for name in (b"numpy", b"scipy", b"numba"))


def test_queries_are_answered_as_they_arrive_until_ctrl_c():
    with start("separated graphs/chain.mtx --queries -") as process:
        for query, answer in ((b"0 4\n", b"false\n"), (b"0 4 2\n", b"true\n")):
            process.stdin.write(query)
            assert process.stdout.readline() == answer
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT and process.stderr.read() == b""


def test_a_closed_pipe_is_quiet():
    with start("sample graphs/chain.mtx --size 100000") as process:
        assert process.stdout.readline() == b"0,1,2,3,4\n"
        process.stdout.close()
        assert process.wait() == 141 and process.stderr.read() == b""


def test_a_terminal_shows_progress_and_ctrl_c_leaves_no_file(tmp_path):
    screen, terminal = os.openpty()
    line = f"separated graphs/chain.mtx --queries - -o {tmp_path}/out.txt"
    with start(line, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        while b"writing... " not in shown:
            shown += os.read(screen, 1000)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130 and not list(tmp_path.iterdir())
    os.close(screen)


@pytest.mark.slow
def test_a_long_solve_shows_its_residual_and_stops_at_ctrl_c(tmp_path):
    sg.save(tmp_path / "cube.npz", sg.grid((30, 30, 30), diagonal=0.01))
    screen, terminal = os.openpty()
    line = f"marginals {tmp_path}/cube.npz --backend iterative --samples 5000"
    with start(line, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        while not re.search(rb"of 5,000 samples, \d+ solves in hand", shown):
            shown += os.read(screen, 1000)
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
    os.close(screen)


def test_closed_streams_leave_the_exit_status_its_meaning(tmp_path):
    (edges := tmp_path / "path.edges").write_text("0 1\n1 2\n")
    command = [sys.executable, "-m", "sparseggm", "separated", edges, "0", "2", "--given", "1"]
    assert subprocess.call(["sh", "-c", '"$@" <&- >&- 2>&-', "sh", *command]) == 0
