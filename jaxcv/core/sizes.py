"""The ladder of sizes to which jobs are padded, so that many shapes share one compiled program.

All sizes are cut into boxes, and a job is padded to the top corner of its box. A box is halved for
as long as its bottom corner would lose too much time that way. So small jobs have a few large
boxes, and large jobs have many narrow ones. The cuts are round numbers.
"""

import math
from collections.abc import Callable, Collection
from typing import NamedTuple

# Times are in nanoseconds. Padding may cost a fixed time, and two shares of the job's own.
_FREE = 15e6
_SHARE, _SHORT_JOB = 0.6, 5e8  # of its time up to this much
_SHARE_OF_ALL = 0.05
_COPYING = 1.5  # for each number in X
_MOST_SCORED = 1.5  # times the share of the rows that a resample really scores
_FIRST_SPAN = 100  # the first step of a ladder is cut as if it began this many times lower


class Size(NamedTuple):
    """The lengths of a job's axes that can be padded."""

    n: int  # rows
    p: int  # columns
    m: int  # rows that a resample scores
    L: int  # grid values
    B: int  # resamples


_FIRST = Size(n=5000, p=100, m=500, L=100, B=10)  # the first rungs; others are ten times as high

Work = Callable[[Size], float]  # about how many nanoseconds a job takes


def padded_size(size: Size, axes: Collection[str], work: Work) -> Size:
    """The size to run a job at. Only the named `axes` grow.

    Methods are chosen for that size, so wide data stays wide, tall tall, and test sets small.
    """
    steps = {axis: _step(getattr(size, axis), getattr(_FIRST, axis)) for axis in axes}
    while True:
        low = size._replace(**{axis: step[0] + 1 for axis, step in steps.items()})
        high = size._replace(**{axis: step[1] for axis, step in steps.items()})
        least, most = work(low), work(high)
        allowed = _FREE + _SHARE * min(least, _SHORT_JOB) + _SHARE_OF_ALL * least
        if (high.p > high.n) != (size.p > size.n):
            axis = "n" if size.p > size.n else "p"
        elif low.m < high.m and high.m * size.n > _MOST_SCORED * size.m * high.n:
            axis = "m"
        elif most - least > _FREE and (rounds := [a for a in axes if _stays(size, high, a)]):
            axis = rounds[0]
        elif low == high or most - least + _COPYING * high.n * high.p <= allowed:
            return high._replace(m=min(high.m, high.n))
        else:
            axis = min(
                (axis for axis in axes if getattr(low, axis) < getattr(high, axis)),
                key=lambda axis: work(high._replace(**{axis: getattr(low, axis)})),
            )
        steps[axis] = _half(*steps[axis], getattr(size, axis))


def padded_rows(n: int) -> int:
    """For work that is one quick pass over a column."""
    return padded_size(Size(n, 1, 1, 1, 1), "n", lambda size: 100 * size.n).n


def _stays(size: Size, high: Size, axis: str) -> bool:
    """Whether a round length is being padded. Simulations repeat those, so they get a program."""
    length = getattr(size, axis)
    is_round = length > 10 and len(str(length).rstrip("0")) == 1
    return is_round and axis != "m" and length < getattr(high, axis)


def _step(length: int, first: int) -> tuple[int, int]:
    """The rung below a length, and the next."""
    low, high = 0, first
    while high < length:
        low, high = high, 10 * high
    return low, high


def _half(low: int, high: int, length: int) -> tuple[int, int]:
    """The part of a step that holds a length. The cut is the roundest number near its middle."""
    middle = math.sqrt((low or high / _FIRST_SPAN) * high)
    rounded = (int(round(middle, -digits)) for digits in range(len(str(int(middle))))[::-1])
    cut = next((one for one in rounded if low < one < high), low + 1)
    return (low, cut) if length <= cut else (cut, high)
