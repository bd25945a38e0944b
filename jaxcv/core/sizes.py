"""The sizes to which jobs are padded, so that many shapes share one compiled program.

A job runs at a size that has been compiled before, if one holds it and wastes little time. If none
does, it takes a new size with room for later jobs: much for a small job, and a little for others.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import cycle
from typing import NamedTuple

# Times are in nanoseconds. Padding may cost a fixed time, and two shares of the job's own.
_FREE = 15e6
_SHARE, _SHORT_JOB = 0.6, 2e9  # of its time up to this much, which is about that of compiling
_SHARE_OF_ALL = 0.05
_COPYING = 1.5  # for each number in X
_MOST_SCORED = 1.5  # times the share of the rows that a resample really scores
_HEADROOM = 1.04  # the least growth of the rows, and of the columns
_SPARE_COLUMNS = 8  # ... which come several at a time, as a category's dummies do
_MOST_SPARE = 1 / 4  # of the columns
_GROWTH = 1.25  # of a small job's axes, in each round


class Size(NamedTuple):
    """The lengths of a job's axes that can be padded."""

    n: int  # rows
    p: int  # columns
    m: int  # rows that a resample scores
    L: int  # grid values
    B: int  # resamples


# A small job's axes grow as far as these, or the next power of ten times them.
_CEILINGS = {"n": 5000, "p": 100, "L": 100, "B": 10}


@dataclass(frozen=True)
class Paddable:
    """A job's true size, the axes that may grow, and about how many nanoseconds any size takes."""

    size: Size
    axes: Collection[str]
    work: Callable[[Size], float]
    slower: float = 1  # how many times as long as that estimate it may really take

    @property
    def _free(self) -> float:
        return _FREE / self.slower

    def suits(self, padded: Size) -> bool:
        """Methods are chosen for that size, so wide stays wide, tall tall, and test sets small."""
        own, work = self.size, self.work(self.size)
        allowed = self._free + _SHARE * min(work, _SHORT_JOB) + _SHARE_OF_ALL * work
        lengths = zip(Size._fields, own, padded, strict=True)
        return (
            all(true == length or (true < length and a in self.axes) for a, true, length in lengths)
            and (padded.p > padded.n) == (own.p > own.n)
            and padded.m * own.n <= _MOST_SCORED * own.m * padded.n
            and self._waste(padded) <= allowed
        )

    def roomy(self) -> Size:
        """A new size. Simulations repeat a round number of rows, so that needs no headroom."""
        own = size = self.size
        ceilings = {axis: _ceiling(getattr(own, axis), low) for axis, low in _CEILINGS.items()}
        if self._is_free(largest := self._grown(own, **ceilings)):
            return largest
        if _is_round(own.n):
            return self._grown(own)
        spare = min(_SPARE_COLUMNS, _MOST_SPARE * own.p)
        wanted = {"n": _HEADROOM * own.n, "p": max(_HEADROOM * own.p, own.p + spare)}
        for axis, length in wanted.items():
            larger = self._grown(size, **{axis: _rounded_up(length)})
            size = larger if self.suits(larger) else size
        size = self._filled(size, ceilings) if self.work(own) <= self._free else size
        wider = (self._grown(size, p=size.p + more) for more in range(_SPARE_COLUMNS, 0, -1))
        return next((s for s in wider if self.work(s) <= self.work(size) and self.suits(s)), size)

    def _filled(self, size: Size, ceilings: dict[str, int]) -> Size:
        """Grow each axis in turn, for as long as that is free."""
        turns, refusals = cycle(ceilings), 0
        while refusals < len(ceilings):
            length = _rounded_up(_GROWTH * getattr(size, axis := next(turns)))
            larger = self._grown(size, **{axis: min(length, ceilings[axis])})
            grows = larger != size and self._is_free(larger)
            size, refusals = (larger, 0) if grows else (size, refusals + 1)
        return size

    def _is_free(self, padded: Size) -> bool:
        return self._waste(padded) <= self._free and self.suits(padded)

    def _waste(self, padded: Size) -> float:
        copying = _COPYING * padded.n * padded.p * (padded[:2] != self.size[:2])
        return self.work(padded) - self.work(self.size) + copying

    def _grown(self, size: Size, **lengths: int) -> Size:
        """The scored rows keep their share."""
        own = self.size
        longer = {a: max(v, getattr(size, a)) for a, v in lengths.items() if a in self.axes}
        size = size._replace(**longer)
        m = min(size.n, _rounded_up(own.m * size.n / own.n))
        return size._replace(m=max(m, own.m)) if "m" in self.axes else size


def power_of_two(length: int) -> int:
    """The least that holds a length. It suits work that is too quick to need a closer size."""
    return 1 << int(length - 1).bit_length()


def _is_round(length: int) -> bool:
    return length >= 100 and len(str(length).rstrip("0")) == 1


def _rounded_up(length: float) -> int:
    """To two digits, or three if the first is a 1 or a 2."""
    step = 10 ** max(0, len(str(int(length / 3))) - 2)
    return step * math.ceil(round(length / step, 9))


def _ceiling(length: int, lowest: int) -> int:
    return lowest if length <= lowest else _ceiling(length, 10 * lowest)
