"""Project what large cubes would need on a cluster, from symbolic counts alone.

Usage: python -m bench.project_cluster SIDE [WORKERS]
"""

import sys

import numpy as np

import sparseggm as sg
from sparseggm.linalg.analysis import analyse
from sparseggm.memory import format_bytes
from sparseggm.structure.pattern import Pattern

side, workers = int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 16
J = sg.grid((side,) * 3, diagonal=1.0).J
pattern = Pattern(J.indptr.copy(), J.indices.copy())
del J
analysis = analyse(pattern)
plan = analysis.plan(workers)
letters = np.square(plan.fronts["size"][plan.fronts["is_ghost"]], dtype=float).sum()
print(f"{side}³ on {workers} threads: {analysis.flops:.1e} flops")
print("factor on the workers:", format_bytes(8 * plan.panel_sizes.sum()))
print(f"largest front: {plan.fronts['size'].max():,} rows")
print("largest task:", format_bytes(plan.task_bytes))
print("sent from the client:", format_bytes(plan.link_bytes))
print("between workers, per factorisation or variances, at most:", format_bytes(8 * letters))
