"""From an elimination tree to fronts: which columns go together, and which tasks."""

import numpy as np
from numpy.typing import NDArray

from sparseggm.kernels.support.arrays import Indices, Table, Values
from sparseggm.kernels.support.jit import kernel

# A front is a dense symmetric matrix of `size` rows, whose first `pivots` columns are eliminated.
FRONT = np.dtype(
    [
        ("parent", np.int32),  # -1 at a root
        ("pivots", np.int32),
        ("size", np.int32),
        ("column", np.int32),  # the position of the first pivot
        ("entry", np.int32),  # its entries of J start here...
        ("entry_end", np.int32),
        ("panel", np.int64),  # where its size × pivots columns of L start
        ("link", np.int64),  # where `relative` lists its other rows' places in the parent
        ("is_ghost", np.bool_),  # it stands for the top front of another subtree
    ],
    align=True,
)

# Costs in nanoseconds, over a factorisation, a solve and the variances. Time is flat over a wide
# range of these, and they lie at the end of it that stores the fewest zeros.
ZERO_COST, ZERO_COST_PER_ROW = 8.0, 0.2  # of a stored zero: its memory traffic, and its flops
FRONT_COST, UPDATE_COST = 200.0, 1.0  # of a separate front, and of each entry that it passes up

# Where the tree forks into large branches, large fronts stay apart so that they can run at once.
LARGE_BRANCH, LARGE_FRONT = 1 / 16, 128

# Fewer siblings than this stay with their parent, since a bundle passes up a whole extra front.
SMALLEST_BUNDLE = 8
BUNDLE_WORK_PER_ENTRY = 1000.0

JOINED, ALONE, ENDS_BUNDLE = range(3)


@kernel
def merge_columns(
    parent: Indices, counts: Indices, pivots: Indices, zeros: Values, forks: NDArray[np.bool_]
) -> int:
    """Merge each front into its parent's if the stored zeros cost less than a front does.

    Ashcraft and Grimes (1989). `pivots` comes in as 1, or 0 for a column that is not eliminated,
    and leaves as the count for a front's last column and as -1 for the others. Returns the fronts.
    """
    fronts = 0
    for child in range(len(parent)):
        up, below = parent[child], float(counts[child] - 1)
        if up - child > len(parent) * LARGE_BRANCH:  # its siblings' columns lie between the two
            forks[up] = True
        if up >= 0 and pivots[up] > 0 and not (forks[up] and pivots[child] >= LARGE_FRONT):
            size = float(pivots[up] + counts[up] - 1)
            added = pivots[child] * (size - below)
            total = zeros[child] + zeros[up] + added
            cost = total * (ZERO_COST + ZERO_COST_PER_ROW * (size + pivots[child]))
            if added == 0 or cost < FRONT_COST + UPDATE_COST * below * below:
                pivots[up] += pivots[child]
                zeros[up] = total
                pivots[child] = -1
        fronts += pivots[child] > 0
    return fronts


@kernel
def list_fronts(
    parent: Indices, counts: Indices, pivots: Indices, fronts: Table, owner: Indices
) -> None:
    """Describe the merged fronts, in postorder, and give each column its front, or -1."""
    s = len(fronts)
    for j in range(len(parent) - 1, -1, -1):
        above = owner[parent[j]] if parent[j] >= 0 else -1
        owner[j] = above
        if pivots[j] > 0:
            s -= 1
            owner[j] = s
            fronts[s]["parent"] = above
            fronts[s]["pivots"] = pivots[j]
            fronts[s]["size"] = pivots[j] + counts[j] - 1


@kernel
def cut_tree(fronts: Table, work: Values, grain: float, sums: Values, cuts: Indices) -> None:
    """Mark the cuts that leave subtrees of about `grain` work. `sums` is 3 × (fronts + 1)."""
    under, uncut, siblings = sums[0], sums[1], sums[2]  # the last entries are the roots' parent's
    for s in range(len(fronts)):
        under[fronts[s]["parent"]] += under[s] + work[s]
    for s in range(len(fronts)):
        up, whole = fronts[s]["parent"], under[s] + work[s]
        forks = whole >= grain and under[up] - whole >= grain / 2
        if forks or uncut[s] + work[s] >= grain:
            cuts[s] = ALONE
            continue
        uncut[up] += uncut[s] + work[s]
        siblings[up] += 1
        entries = float(fronts[up]["size"]) ** 2 if up >= 0 else 0.0
        if uncut[up] >= grain + BUNDLE_WORK_PER_ENTRY * entries and (
            up < 0 or siblings[up] >= SMALLEST_BUNDLE
        ):
            cuts[s] = ENDS_BUNDLE
            uncut[up] = siblings[up] = 0


@kernel
def number_subtrees(
    fronts: Table, cuts: Indices, count: int, inherit: Indices, subtree: Indices
) -> None:
    """Give each front its subtree; lower subtrees come first. `inherit` has one spare entry."""
    inherit[-1] = count  # the roots that no cut claims
    for s in range(len(fronts) - 1, -1, -1):
        up = fronts[s]["parent"]
        count -= cuts[s] != JOINED
        if cuts[s] == ENDS_BUNDLE:
            inherit[up] = count
        subtree[s] = inherit[s] = count if cuts[s] == ALONE else inherit[up]


@kernel
def place_columns(
    nodes: Indices, owner: Indices, cursor: Indices, order: Indices, position: Indices
) -> None:
    """Number the eliminated nodes front by front; `cursor` holds each front's first position."""
    for j in range(len(nodes)):
        if owner[j] >= 0:
            order[cursor[owner[j]]] = nodes[j]
            position[nodes[j]] = cursor[owner[j]]
            cursor[owner[j]] += 1


@kernel
def mark_ancestors(parent: Indices, marked: NDArray[np.bool_]) -> None:
    """Extend the marks to every front above a marked one."""
    for s in range(len(parent)):
        if marked[s] and parent[s] >= 0:
            marked[parent[s]] = True


@kernel
def list_rows(fronts: Table, relative: Indices, rows: Indices) -> None:
    """Turn each place in a parent into a position, for the whole tree."""
    for s in range(len(fronts) - 1, -1, -1):
        front, up = fronts[s], fronts[fronts[s]["parent"]]
        for slot in range(front["link"], front["link"] + front["size"] - front["pivots"]):
            below = relative[slot] - up["pivots"]
            rows[slot] = up["column"] + relative[slot] if below < 0 else rows[up["link"] + below]
