"""Run one method on rows that stay on disk.

One pass adds up the method's summaries of each resample's training rows, and another scores the
fits. The resamples of a chunk go through the file side by side, so that a pass reads it once.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv.core.data import Data, Grid
from jaxcv.core.method import Method
from jaxcv.core.predictor import Predictor
from jaxcv.core.resamples import Resamples, Weights
from jaxcv.engine.job import Batch, Job
from jaxcv.engine.kernel import full_precision, prepare
from jaxcv.engine.readout import Outcome, Readout
from jaxcv.engine.resources import local_devices

_PIECE_CELLS, _LEAST_PIECE = 2**19, 64  # a piece of rows with their predictions; its least rows
_PIECES_HELD = 8  # at once, with their temporaries
_MOST_RESAMPLES = 128  # in a chunk
_KEPT_COPIES = 8  # of a resample's predictions, that a metric such as AUC makes


class _Rows(NamedTuple):
    number: np.ndarray  # ascending
    weight: np.ndarray


class Streamed:
    threads = 1

    def __init__(self, job: Job, method: Method, count: int) -> None:
        shape, itemsize = job.shape, job.data.dtype.itemsize
        (n, p, K, L), m = shape[:4], shape.layout.width
        cells = min(_PIECE_CELLS, job.room // itemsize // _PIECES_HELD // 4)
        self._job, self._piece = job, max(_LEAST_PIECE, cells // (p + L * K))
        keeps = job.readout.keeps_predictions * m + Readout(job.refit).keeps_predictions * n
        fixed = _PIECES_HELD * self._piece * (p + L * K) + _KEPT_COPIES * keeps * L * K
        each = method.footprint(shape) + keeps * L * K + (m if shape.layout.partition else 4 * n)
        if (fitting := (job.room // itemsize - fixed) // each) < 1:
            raise job.too_large((fixed + each) * itemsize)
        self.size = min(count, fitting, _MOST_RESAMPLES)
        local = local_devices(job.resources.devices)
        spaced = np.linspace(0, n - 1, _LEAST_PIECE).astype(int)
        self._method, self._sample = jax.device_put(
            (method, self._take(_Rows(spaced, np.ones(len(spaced))))), local[0]
        )
        self._shared = prepare(self._method, self._sample, None)

    def evaluate(self, index: np.ndarray) -> tuple[Batch, Callable[[], Outcome]]:
        job, n = self._job, self._job.shape.n
        resamples = job.splits.resamples(index)
        scored = [
            _Rows(r[r < n], w[r < n]) for r, w in zip(resamples.rows, resamples.test, strict=True)
        ]
        fits = [
            _fit(self._method, self._sample, self._shared, summary, job.grid_of(b))
            for b, summary in zip(index, self._summaries(resamples, scored), strict=True)
        ]
        outcomes = [
            outcome.judged(verified, trained)._replace(
                rows=jax.tree.map(partial(_padded, resamples.rows.shape[1]), outcome.rows)
            )
            for outcome, (_, verified, trained) in zip(
                self._score(job.readout, [fit[0] for fit in fits], scored), fits, strict=True
            )
        ]

        def refit() -> Outcome:
            everything = _Rows(np.arange(n, dtype=np.int32), np.ones(n, np.uint8))
            return self._score(Readout(job.refit, predictors=True), [fits[-1][0]], [everything])[0]

        return Batch(resamples, jax.tree.map(lambda *parts: np.stack(parts), *outcomes)), refit

    def _summaries(self, resamples: Resamples, scored: list[_Rows]) -> list[Any]:
        """Folds are summarized once each, and so are the other rows: a fit adds up all but one."""

        def without(rows: np.ndarray) -> np.ndarray:
            return (np.bincount(rows.ravel(), minlength=n + 1)[:n] == 0).view(np.uint8)

        n, partition = self._job.shape.n, self._job.shape.layout.partition
        if partition:
            sets = [*scored, _nonzero(without(resamples.rows))]
        else:
            train = map(without, resamples.rows) if resamples.train is None else resamples.train
            sets = [*map(_nonzero, train)]
        sums: list[Any] = [None] * len(sets)
        for owner, piece in self._pieces(sets):
            sums[owner] = _add(sums[owner], _summarize(self._method, piece, self._shared))
        if not partition:
            return sums
        others = 1 - np.eye(len(scored), len(sets), dtype=self._job.data.dtype)
        mixed = jax.tree.map(lambda *parts: np.tensordot(others, np.stack(parts), 1), *sums)
        return [jax.tree.map(lambda part, b=b: part[b], mixed) for b in range(len(scored))]

    def _score(self, readout: Readout, fits: list[Predictor], sets: list[_Rows]) -> list[Outcome]:
        data, outcomes = self._job.data, []
        sums: list[Any] = [None] * len(sets)
        kept: list[list[Any]] = [[] for _ in sets]
        for owner, piece in self._pieces(sets):
            summed, predicted = jax.device_get(_read(readout, fits[owner], piece))
            sums[owner] = _add(sums[owner], summed)
            kept[owner].append(predicted)
        for fit, rows, summed, parts in zip(fits, sets, sums, kept, strict=True):
            m = len(rows.number)
            size = max(m, self._job.shape.layout.width)
            y, weight = data.y[rows.number], data.weight[rows.number] * rows.weight
            predicted = jax.tree.map(lambda *blocks, m=m: np.concatenate(blocks)[:m], *parts)
            y, weight, predicted = jax.tree.map(partial(_padded, size), (y, weight, predicted))
            outcome = _finish(readout, y, weight.astype(data.dtype), summed, predicted)
            outcomes.append(outcome._replace(predictor=fit if readout.predictors else None))
        return jax.device_get(outcomes)

    def _pieces(self, sets: list[_Rows]) -> Iterator[tuple[int, Data]]:
        """Every set's rows in pieces of a few sizes, in the order in which the file has them."""
        starts = sorted(
            (rows.number[start] if len(rows.number) else 0, owner, start)
            for owner, rows in enumerate(sets)
            for start in range(0, len(rows.number) or 1, self._piece)
        )
        for _, owner, start in starts:
            rows = _Rows(*(part[start : start + self._piece] for part in sets[owner]))
            size = _LEAST_PIECE if len(rows.number) <= _LEAST_PIECE else self._piece
            yield owner, self._take(_Rows(*(_padded(size, part) for part in rows)))

    def _take(self, rows: _Rows) -> Data:
        data = self._job.data
        X, y, weight = (
            np.asarray(v[rows.number], data.dtype) for v in (data.X, data.y, data.weight)
        )
        return Data(X, y, (weight * rows.weight).astype(data.dtype))


def _nonzero(weights: np.ndarray) -> _Rows:
    number = np.flatnonzero(weights).astype(np.int32)
    return _Rows(number, weights[number])


def _padded(size: int, values: np.ndarray) -> np.ndarray:
    missing = size - len(values)
    return np.pad(values, [(0, missing)] + [(0, 0)] * (values.ndim - 1)) if missing else values


def _add(total: Any, part: Any) -> Any:
    """In float64, so that a long file loses no digits."""
    part = jax.tree.map(lambda v: np.asarray(v, float), part)
    return part if total is None else jax.tree.map(np.add, total, part)


@jax.jit
def _summarize(method: Method, piece: Data, shared: Any) -> Any:
    with full_precision():
        return method.summarize(
            piece, shared, Weights(jnp.asarray(0), piece.weight, None, piece.weight)
        )


@jax.jit
def _fit(method: Method, sample: Data, shared: Any, summary: Any, grid: Grid) -> Any:
    """The predictor, which of its fits are verified, and whether it had rows to train on."""
    summary = jax.tree.map(lambda part: part.astype(sample.dtype), summary)
    with full_precision():
        weights = Weights(jnp.asarray(0), sample.weight, None, sample.weight, summary)
        fit, verified = method.fit(sample, shared, weights, grid)
        trained = jnp.array([part.any() for part in jax.tree.leaves(summary)]).any()
        return method.export(sample, shared, fit), verified, trained


@partial(jax.jit, static_argnums=0)
def _read(readout: Readout, fit: Predictor, piece: Data) -> Any:
    with full_precision():
        return readout.of_block(piece.y, fit.predict(piece.X, None, piece), piece.weight)


@partial(jax.jit, static_argnums=0)
def _finish(
    readout: Readout, y: jax.Array, weight: jax.Array, sums: Any, predicted: Any
) -> Outcome:
    with full_precision():
        return readout.finish(y, weight, jax.tree.map(lambda v: v.astype(y.dtype), sums), predicted)
