"""An X that is already on an accelerator. Small programs read it, in place of the host."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxcv.core.runtime import standard_settings
from jaxcv.core.struct import Struct, static


class OnDevice(Struct):
    """Stands for a NumPy matrix. Indexing fetches a part of it, and `np.asarray` the whole."""

    array: Any  # the user's own, of any real type
    dtype: np.dtype = static()  # that it is read in

    @property
    def shape(self) -> tuple[int, int]:
        return self.array.shape

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: Any) -> np.ndarray:
        with self._settings():
            return jax.device_get(self.array[index]).astype(self.dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return jax.device_get(self.array).astype(dtype or self.dtype)

    def __reduce__(self) -> Any:
        return np.asarray, (np.asarray(self),)

    def computed(self, function: Callable[..., Any], *arrays: np.ndarray) -> Any:
        """`function(X, *arrays)`, in NumPy. Each new function compiles."""
        with self._settings():
            placed = arrays and jax.device_put(
                [one.astype(self.dtype) for one in arrays], self.array.sharding
            )
            return jax.device_get(_applied(function, self.dtype, self.array, *placed))

    def padded(self, n: int, p: int) -> "OnDevice":
        """In its `dtype`, with its rows repeated up to n, and columns of zeros up to p."""
        if (n, p) == self.shape and self.array.dtype == self.dtype:
            return self
        with self._settings():
            return self.replace(array=_padded(n, p, self.dtype, self.array))

    @contextmanager
    def _settings(self) -> Iterator[None]:
        x64 = jax.enable_x64(8 in (self.dtype.itemsize, self.array.dtype.itemsize))
        with standard_settings(), x64, jax.default_matmul_precision("highest"):
            yield


@partial(jax.jit, static_argnums=(0, 1))
def _applied(function: Callable[..., Any], dtype: np.dtype, X: Array, *arrays: Array) -> Any:
    return function(X.astype(dtype), *arrays)


@partial(jax.jit, static_argnums=(0, 1, 2))
def _padded(n: int, p: int, dtype: np.dtype, X: Array) -> Float[Array, "n p"]:
    rows = X[jnp.arange(n) % len(X)].astype(dtype)
    return jnp.pad(rows, ((0, 0), (0, p - X.shape[1])))
