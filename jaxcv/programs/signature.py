"""All that a program depends on. Used for another signature, it would give wrong answers."""

import hashlib
import io
import os
import pickle
import sys
from functools import cache
from importlib import metadata
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxlib import xla_client

from jaxcv.core.cores import cores
from jaxcv.programs.source import source

_VERSIONED = "jax", "jaxlib", "numpy", "optax"
_KNOWN_CODE = {"builtins", "functools", "nanobind", "jaxcv", *_VERSIONED}
_FIRST_FLAGS = os.environ.get("XLA_FLAGS")  # XLA reads them once, at some time of its own


class Signature(NamedTuple):
    """A call of a jitted function, without the values of its arrays."""

    function: Any
    structure: Any  # of the arguments, with their classes and static fields
    types: tuple[Any, ...]  # of their arrays
    options: tuple[Any, ...]  # the static arguments
    hasty: bool
    settings: str  # JAX's, in this thread
    devices: tuple[Any, ...]

    @staticmethod
    def of(
        function: Any, arguments: Any, options: dict[str, Any], hasty: bool, devices: Any
    ) -> "Signature":
        arrays, structure = jax.tree.flatten(arguments)
        types = tuple((one.shape, one.dtype, one.weak_type) for one in map(jax.typeof, arrays))
        settings = repr(sorted(jax.config.values.items()))
        return Signature(function, structure, types, (*options.items(),), hasty, settings, devices)

    def digest(self) -> str | None:
        """A name that is the same in any process, or None if no name could be trusted."""
        device, *others = self.devices
        if others:
            return None
        described = io.BytesIO()
        describer = _Describer(described)
        try:
            describer.dump((self[1:-1], _processor(device)))
        except Exception:  # any object may refuse to be pickled, and any device to describe itself
            return None
        # The rest takes milliseconds, which every call with a user's function would pay.
        if (code := source.digest()) is None:
            return None
        function = self.function.__module__, self.function.__qualname__
        flags = _FIRST_FLAGS, os.environ.get("XLA_FLAGS")
        describer.dump((function, code, _versions(), flags, cores()))
        return hashlib.sha256(described.getvalue()).hexdigest()


class _Describer(pickle.Pickler):
    """A pickle only names a function or class. It refuses the user's, which may have changed.

    It refuses arrays too. Here they are constants, which would be compiled into the program.
    """

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.fast = True  # so that equal values give equal bytes, whether or not they are shared

    def reducer_override(self, value: Any) -> Any:
        modules = (getattr(one, "__module__", "builtins") for one in (value, type(value)))
        known = all(str(module).partition(".")[0] in _KNOWN_CODE for module in modules)
        if not known or isinstance(value, np.ndarray | jax.Array):
            raise pickle.PicklingError
        return NotImplemented


@cache
def _versions() -> tuple[Any, ...]:
    return sys.version, *map(metadata.version, _VERSIONED)


def _processor(device: Any) -> tuple[Any, ...]:
    """XLA's own account of it lists the instructions that it may use. The rest is for a GPU."""
    topology = xla_client.get_topology_for_devices([device]).fingerprint()
    return topology, device.id, device.device_kind, device.client.platform_version
