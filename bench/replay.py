"""Replay a job's tasks one at a time, on the clock of a machine with more cores than this one.

The library plans and schedules as it would there, and each task takes the time that it takes here.
So the result is a projection: it leaves out the cores' contention for memory and for the GIL, and
it gives no credit to threaded BLAS.
"""

import heapq
import itertools
import time
from typing import NamedTuple
from unittest.mock import patch

from sparseggm import threads


class Replay(NamedTuple):
    work: float  # seconds in all...
    pooled: float  # ...those in tasks on the pool...
    elapsed: float  # ...and what the clock would show


def replay(job, planned, cores):
    """Run a job as planned for some threads. Unlimited `cores` give its critical path."""
    pooled, spanned, in_turn = 0.0, 0.0, threads.drain

    def drain(function, jobs, priority):
        """Follow `threads.drain`, by discrete events."""
        nonlocal pooled, spanned
        if threads.count() == 1:
            return in_turn(function, jobs, priority)
        waiting, running, clock, ticket = sorted(jobs, key=priority), [], 0.0, itertools.count()
        while waiting or running:
            while waiting and len(running) < cores:
                start = time.perf_counter()
                with patch.object(threads._this_thread, "in_pool", True, create=True):
                    more = function(waiting.pop())
                pooled += (seconds := time.perf_counter() - start)
                heapq.heappush(running, (clock + seconds, next(ticket), more))
            clock, _, more = heapq.heappop(running)
            waiting = sorted(waiting + more, key=priority)
        spanned += clock

    def each(function, *arguments):
        calls, results = list(zip(*arguments, strict=False)), []
        if threads.count() == 1 or len(calls) <= 1:
            return [function(*args) for args in calls]
        drain(lambda args: results.append(function(*args)) or [], calls[::-1], lambda _: 0)
        return results

    with patch.multiple(threads, drain=drain, each=each, _cap=planned), threads.serial_blas():
        start = time.perf_counter()
        job()
        work = time.perf_counter() - start
    return Replay(work, pooled, work - pooled + spanned)
