"""How X is held: dense, sparse, or where it lies, on disk or on an accelerator."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv.core import Model, checks
from jaxcv.core.on_device import OnDevice
from jaxcv.core.sparse import Sparse
from jaxcv.design.encoding import Encoding, Role
from jaxcv.engine.resources import Resources
from jaxcv.inputs.arrays import finite, is_sparse, largest_value, least_value
from jaxcv.inputs.encoder import Encoder, Table

SPARSE_BYTES = 24  # for each nonzero, at least
_RESIDENT_SHARE = 0.5  # of the budget: a larger X is left where it is, if the model can stream it
# Compact input is made dense only if that takes at most so many numbers, or so many for a nonzero.
_FEW_CELLS, _CELLS_A_NONZERO = 2**22, 20
_DENSE_SHARE, _MOST_DENSITY = 1 / 8, 1 / 4  # of the budget; and where sparse storage saves nothing
_SAMPLE = 200  # rows of an array that show how much of it is zeros

Storage = Literal["dense", "sparse", "streamed"]


def storage_for(
    model: Model, table: Table, encoder: Encoder, dtype: np.dtype, memory: int, dense: bool
) -> tuple[Storage, int]:
    """The storage, and how many numbers it keeps. `dense` rules out a sparse one."""
    n, p = table.shape[0], int(encoder.starts[-1])
    size, compact = n * p * dtype.itemsize, is_sparse(table.numbers) or encoder.adds_columns
    if model.streams and size > _RESIDENT_SHARE * memory and n > p and not compact:
        return "streamed", 0
    # A sparse table cannot be given constant columns, which matter if there is no intercept.
    able = model.takes_sparse and (model.ignores_shift("X") or not encoder.adds_columns)
    able &= not dense
    density = model.sparse_is_faster_below(n, p) if able else 0
    if able and compact and size > _DENSE_SHARE * memory:
        density = _MOST_DENSITY
    elif able and compact and n * p > _FEW_CELLS:
        density = max(density, 1 / _CELLS_A_NONZERO)
    if density and (nonzeros := _nonzeros(table, density * n * p)) < density * n * p:
        return "sparse", nonzeros
    return "dense", n * p


def left_on_device(model: Model, X: Any, dtype: np.dtype, resources: Resources) -> Table | None:
    """X where it is, if it is on the job's accelerator and passes the checks as a dense matrix.

    Any other is read on the host, which then names the fault, or chooses another storage.
    """
    if not (model.reads_on_device and isinstance(X, jax.Array)) or checks.is_traced(X):
        return None
    there = resources.platform != "cpu" and (*X.devices(),) == resources.devices[:1]
    real = any(jnp.isdtype(X.dtype, kind) for kind in ("bool", "integral", "real floating"))
    exact = X.dtype == dtype or (real and dtype == np.float64)  # a cast to float32 needs a shift
    fits = X.ndim == 2 and 0 < X.size * dtype.itemsize <= _RESIDENT_SHARE * resources.memory
    if not (there and len(resources.devices) == 1 and exact and fits):
        return None
    sound, density = (own := OnDevice(X, dtype)).computed(_inspected)
    stays = sound and density >= model.takes_sparse * model.sparse_is_faster_below(*own.shape)
    return Table(own, {}, None) if stays else None


def _inspected(X: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Whether it passes `finite` and `require_squares`, and the share of it that is nonzero."""
    size = jnp.abs(X)
    has_squares = (size >= least_value(X.dtype)).any(axis=0) | ~X.any(axis=0)
    sound = (size <= largest_value(X.dtype)).all() & has_squares.all()
    return sound, jnp.mean(X != 0, dtype=X.dtype)


def as_sparse(
    matrix: Any, names: Any, dtype: np.dtype, shift: np.ndarray | None, encoding: Encoding | None
) -> Sparse:
    """A checked copy of an array or of one of SciPy's matrices, less any `shift`."""
    from scipy import sparse  # slow to import, so only on use

    own = sparse.csr_array(matrix, dtype=float, copy=True)
    own.sum_duplicates()
    if shift is not None:
        own -= sparse.csr_array(np.ones((own.shape[0], 1))) @ sparse.csr_array(shift[None])
    own.eliminate_zeros()
    if not (good := np.abs(own.data) <= largest_value(dtype)).all():
        row = int(own.indptr.searchsorted(good.argmin(), "right")) - 1
        finite("X", own[row : row + 1], names, dtype, first_row=row)  # raises
    if encoding and (indicators := encoding.role == Role.INDICATOR).any():
        # An indicator marks the column before it by an imaginary part, which survives transposing.
        own = own + 1j * own @ sparse.diags_array(1.0 * indicators[1:], offsets=-1)
    return Sparse.of(own, dtype)


def _nonzeros(table: Table, most: float) -> int:
    """About how many the encoded matrix has. A few rows may show that it is well over `most`."""
    numbers, n = table.numbers, table.shape[0]
    if is_sparse(numbers):
        return numbers.nnz
    rows = numbers[:: -(-n // _SAMPLE)]
    count = np.count_nonzero(rows) * n // len(rows)
    count = count if count > 2 * most else np.count_nonzero(numbers)
    return int(count) + n * len(table.categories)
