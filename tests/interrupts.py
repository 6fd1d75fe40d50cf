"""Ctrl-C, as a signal whose handler raises from inside a kernel."""

import signal

import pytest

from sparseggm import threads

needs_timer = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer")


def interrupt(query, caller):
    """Run `query` under a hail of signals, and stop it once a kernel under `caller` lets one in."""

    def handler(_, frame):
        # A kernel has no frame, so its checkpoint seems to come straight from its caller.
        if frame.f_code is threads.checkpoint.__code__ and frame.f_back.f_code.co_name == caller:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    before = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    try:
        with pytest.raises(KeyboardInterrupt):
            query()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
