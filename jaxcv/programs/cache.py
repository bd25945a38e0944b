"""Find a program in memory, or else on disk, or else compile it."""

import threading
from contextlib import suppress
from functools import partial
from typing import Any

from jaxcv.programs import store
from jaxcv.programs.program import Program
from jaxcv.programs.signature import Signature

# Each takes about a hundred memory maps, and Linux ends a process that has 65,530.
_MOST_PROGRAMS = 256

_programs: dict[Signature, Program] = {}  # the least recently used comes first
_lock = threading.RLock()


def compiled(
    function: Any, arguments: Any, *, devices: tuple[Any, ...], hasty: bool, **options: Any
) -> Program:
    """A `hasty` program has too little work to repay optimizing it."""
    signature = Signature.of(function, arguments, options, hasty, devices)
    with _lock:
        if (program := _programs.pop(signature, None)) is None:
            forget(keep=_MOST_PROGRAMS - 1)
            program = _from_disk_or_compiler(signature, arguments)
        _programs[signature] = program
    return program


def forget(keep: int = 0) -> None:
    """Let go of all but the most recently used programs, here and in JAX's caches."""
    with _lock:
        while len(_programs) > keep:
            del _programs[oldest := next(iter(_programs))]
            oldest.function.clear_cache()


def _from_disk_or_compiler(signature: Signature, arguments: Any) -> Program:
    device, name = signature.devices[0], signature.digest()
    path = store.entry(name) if name else None
    if path and (kept := store.read(path)):
        with suppress(Exception):  # whatever stops it loading, compiling will do
            return Program.loaded(kept, device)
    traced = signature.function.trace(*arguments, **dict(signature.options))
    keep = partial(store.write, path) if path else None
    return Program.compiled(traced, device.platform == "cpu", signature.hasty, keep)
