"""How to cut a job into chunks that fit in memory, from its shape alone."""

from typing import NamedTuple

from jaxcv.core.cores import cores
from jaxcv.core.method import Method
from jaxcv.engine.job import Job

# More memory than this, in numbers, would gain no speed, and would make Ctrl-C slow to answer.
_CPU_CELLS, _DEVICE_CELLS = 2**26, 2**31
_LANE_CELLS = 2**20  # numbers in the resamples that a CPU thread fits side by side
_DATASET_CELLS = 2**22  # ... and in the data sets of one call
_BLOCK_CELLS = 2**20  # in a block of rows and their predictions
_DEVICE_BLOCK_CELLS = 2**27  # ... or, on an accelerator, in those of all resamples
_TINY_CELLS = 2**18  # in all resamples
_LEAST_BLOCK = 64  # rows
_CPU_CHUNK = 128  # resamples: enough to pay for a call, and for work that a chunk shares
_FEW = 32  # so many slow resamples each get a call, which leaves no loop to compile
_SAVES = 20  # the least number of times that a job with a checkpoint saves its work
_DEVICE_THREADS = 4  # that make weights and collect results while an accelerator works
_WORTH_OVERLAPPING = 2**20  # weights in a chunk


class Plan(NamedTuple):
    chunk: int  # resamples in one call of the kernel, on each device
    lanes: int  # resamples that it vectorizes over at a time; divides `chunk`
    block: int  # rows that it scores at a time
    threads: int  # calls in flight


def plan(job: Job, method: Method, count: int, room: float, serial: bool = False) -> Plan:
    """For `count` resamples in `room` bytes, or as near as one resample at a time can come.

    Chunks are equal, so that they all run one compiled program.
    """
    devices, block = len(job.resources.devices), _block(job, room)
    count, cells = -(-count // devices), resample_cells(job, method, room)
    on_cpu, serial = job.shape.platform == "cpu", serial or devices > 1
    fitting = int(room / job.data.dtype.itemsize / cells)
    quick = (_CPU_CELLS if on_cpu else _DEVICE_CELLS) // cells // method.effort()
    threads = cores() if on_cpu else min(_DEVICE_THREADS, count * job.shape.n // _WORTH_OVERLAPPING)
    threads = 1 if serial else max(1, min(threads, count, fitting))
    if job.checkpoint:
        quick = min(quick, max(threads, count // _SAVES))
    chunk = _even(-(-count // threads), min(fitting, quick) // threads)
    if not on_cpu:
        return Plan(chunk, chunk, block, threads)
    if count <= _FEW and devices == 1 and not method.vectorizes_up_to():
        return Plan(1, 1, block, threads)
    # Lanes take longer to compile, and each waits for the slowest.
    vectorized = cells <= method.vectorizes_up_to() and count > _CPU_CHUNK and devices == 1
    lanes = _LANE_CELLS // cells if vectorized else 1
    chunk = _even(-(-count // threads), min(chunk, max(2 * lanes, _CPU_CHUNK)))
    lanes = _even(chunk, lanes)
    return Plan(-(-chunk // lanes) * lanes, lanes, block, threads)


def is_tiny(job: Job, method: Method) -> bool:
    """Whether it takes about a millisecond, however it is compiled."""
    return resample_cells(job, method, job.room) * len(job.splits) * method.effort() <= _TINY_CELLS


def few(job: Job) -> int:
    """How many resamples to plan for when only some need another method, however many they are."""
    return (4 if job.shape.platform == "cpu" else 32) * len(job.resources.devices)


def datasets_at_once(job: Job, method: Method, count: int) -> int:
    """How many of `count` data sets, with all their resamples, go into one call."""
    shape = job.shape
    cells = resample_cells(job, method, job.room) * shape.layout.B + 3 * shape.n * shape.p
    most = _DATASET_CELLS if shape.platform == "cpu" else _DEVICE_CELLS
    return _even(count, min(most, job.room // job.data.dtype.itemsize) // cells)


def resample_cells(job: Job, method: Method, room: float) -> int:
    """About how many numbers it takes to fit and score one resample."""
    shape, m = job.shape, job.shape.layout.width
    scoring = min(m, _block(job, room)) * _row_cells(job)
    kept = 2 * m * shape.L * shape.K * job.readout.keeps_predictions
    return method.footprint(shape) + scoring + kept + 2 * shape.n * (not shape.layout.complement)


def _block(job: Job, room: float) -> int:
    most = _BLOCK_CELLS if job.shape.platform == "cpu" else _DEVICE_BLOCK_CELLS / len(job.splits)
    return max(_LEAST_BLOCK, int(min(most, room / job.data.dtype.itemsize / 8) // _row_cells(job)))


def _row_cells(job: Job) -> int:
    return job.shape.p * (not job.shape.sparse) + 2 * job.shape.L * job.shape.K


def _even(count: int, most: int) -> int:
    """The size of the fewest equal parts, of at most `most`, that cover `count`."""
    parts = -(-count // max(most, 1))
    return -(-count // parts)
