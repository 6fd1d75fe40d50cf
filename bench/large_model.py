"""Time one grid whose factor takes much of the machine's memory.

Usage: python -m bench.large_model SIDE
"""

import sys
import time

import sparseggm as sg
from bench import memory
from sparseggm.memory import format_bytes

sg.grid((300, 300), diagonal=0.01).variance()  # compiles
side, start = int(sys.argv[1]), time.perf_counter()
model = sg.grid((side, side), diagonal=0.01)
print(f"{len(model):,} nodes; needs {format_bytes(model.elimination.bytes)}")
for query in (model.logdet, model.variance):
    query()
    print(f"{query.__name__} after {time.perf_counter() - start:.1f} s")
print("peak", format_bytes(memory.peak()))
