"""Deal groups of unequal size into folds with nearly equal rows, and rows of each stratum.

The arithmetic is on integers, so that every processor breaks ties in the same way.
"""

import numpy as np

_WHOLE = 2**26  # a share of 1, small enough for products of shares to fit in 64 bits
_BUNDLES = 8  # for each fold, into which the rows that are still to deal would be cut


def balanced(counts: np.ndarray, k: int, draws: np.ndarray) -> np.ndarray:
    """A fold for each group, from its `counts` of rows by stratum and a random 32-bit number.

    The groups go from the heaviest down, each to the fold that has least of what it brings. The
    draw scales a group's weight by 1 to 2, so that seeds differ even where no two sizes are equal.
    """
    counts = np.column_stack([counts, counts.sum(axis=1)])
    totals = counts.sum(axis=0)
    loads = _shares(counts, totals).max(axis=1)
    order = np.argsort(-loads * (2**32 + draws), kind="stable")
    counts, dealt = counts[order], np.cumsum(np.append(0, loads[order]))
    filled, folds, start = np.zeros((k, len(totals)), np.int64), np.empty(len(order), int), 0
    while start < len(order):
        # Light groups go in bundles, which shrink towards the end: a loop over all would be slow.
        goal = dealt[start] + (dealt[-1] - dealt[start]) // (_BUNDLES * k)
        stop = max(start + 1, np.searchsorted(dealt, goal, side="right") - 1)
        shares = _shares(counts[start:stop].sum(axis=0), totals)
        fold = (filled @ shares).argmin()
        filled[fold] += shares
        folds[order[start:stop]], start = fold, stop
    return folds


def runs(sizes: np.ndarray, k: int) -> np.ndarray:
    """A fold for each group, so that folds are runs of consecutive groups, and none is empty."""
    middles, fold = 2 * np.cumsum(sizes) - sizes, np.arange(1, k)
    spare = np.searchsorted(k * middles, 2 * sizes.sum() * fold) - fold
    starts = fold + np.maximum.accumulate(spare.clip(0, len(sizes) - k))
    return np.searchsorted(starts, np.arange(len(sizes)), side="right")


def _shares(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Rounded up, so that no row counts for nothing."""
    return -(-counts * _WHOLE // totals)
