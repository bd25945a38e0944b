"""How to cut a job into chunks, from its shape alone."""

from typing import NamedTuple

from jaxcv.engine.threads import cores
from jaxcv.models.protocol import Method, Shape

_MEMORY_CELLS = 2**26  # numbers that the chunks in flight may hold: 512 MB in float64
_DEVICE_CELLS = 2**29  # ... and on an accelerator
_CACHE_CELLS = 2**18  # numbers that a CPU thread works on at once, to stay in cache
_LEAST_LANES = 4  # fewer run no faster than one, and take longer to compile
_CPU_CHUNK = 128  # resamples: enough to pay for a call, and for work that a chunk shares


class Plan(NamedTuple):
    chunk: int  # resamples in one call of the kernel
    lanes: int  # resamples that it vectorizes over at a time; divides `chunk`
    threads: int  # calls in flight


def plan(
    method: Method, shape: Shape, count: int, on_cpu: bool, most_threads: int | None = None
) -> Plan:
    """For `count` resamples. Chunks are equal, so that they all run one compiled program."""
    cells = _cells(method, shape)
    if not on_cpu:
        chunk = _even(count, _DEVICE_CELLS // cells)
        return Plan(chunk, chunk, 1)
    threads = max(1, min(cores(), most_threads or count, _MEMORY_CELLS // cells))
    lanes = _CACHE_CELLS // cells if _LEAST_LANES * cells <= _CACHE_CELLS else 1
    most = min(max(lanes, _CPU_CHUNK), _MEMORY_CELLS // (cells * threads))
    chunk = _even(-(-count // threads), most)
    lanes = _even(chunk, lanes)
    return Plan(-(-chunk // lanes) * lanes, lanes, threads)


def datasets_at_once(method: Method, shape: Shape, count: int, on_cpu: bool) -> int:
    """How many of `count` data sets, with all their resamples, go into one call."""
    cells = _cells(method, shape) * shape.layout.B + 3 * shape.n * shape.p
    return _even(count, (16 * _CACHE_CELLS if on_cpu else _DEVICE_CELLS) // cells)


def _cells(method: Method, shape: Shape) -> int:
    """About how many numbers it takes to fit and score one resample."""
    scoring = shape.layout.width * (shape.p + 2 * shape.L * shape.K)
    return method.footprint(shape) + scoring + (0 if shape.layout.complement else shape.n)


def _even(count: int, most: int) -> int:
    """The size of the fewest equal parts, of at most `most`, that cover `count`."""
    parts = -(-count // max(most, 1))
    return -(-count // parts)
