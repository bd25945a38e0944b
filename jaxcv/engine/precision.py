"""Calling JAX in a job's own precision, whatever the caller's settings."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxcv.core.runtime import standard_settings
from jaxcv.programs.lapack import lapack


def call(function: Callable[..., Any], dtype: Any, *arguments: Any) -> Any:
    """The results are NumPy's."""
    with standard_settings(), lapack:
        return jax.device_get(in_precision(function, dtype, *arguments))


def in_precision(function: Callable[..., Any], dtype: Any, *arguments: Any) -> Any:
    with standard_settings(), jax.enable_x64(dtype == np.float64):  # which are local to a thread
        return function(*arguments)
