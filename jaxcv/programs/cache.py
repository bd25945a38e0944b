"""Find a program in memory, or else on disk, or else compile it."""

import threading
from contextlib import suppress
from functools import partial
from typing import Any

from jaxcv.programs import store
from jaxcv.programs.program import Program
from jaxcv.programs.signature import Signature
from jaxcv.programs.sizes import sizes_in_memory

# Each takes about a hundred memory maps, and Linux ends a process that has 65,530.
_MOST_PROGRAMS = 256

_programs: dict[tuple[Signature, Any], Program] = {}  # the least recently used comes first
_lock = threading.RLock()


def compiled(
    function: Any, arguments: Any, *, devices: tuple[Any, ...], hasty: bool, **options: Any
) -> Program:
    """A `hasty` program has too little work to repay optimizing it.

    One that holds a user's code is known by its trace too, which `jax.clear_caches()` renews.
    """
    signature = Signature.of(function, arguments, options, hasty, devices)
    with _lock:
        key, name = (signature, None), None
        if key not in _programs and (name := signature.digest()) is None:
            key = signature, function.trace(*arguments, **options).jaxpr
        program = _programs.pop(key, None) or _loaded_or_compiled(signature, arguments, name)
        _programs[key] = program
        if len(_programs) > _MOST_PROGRAMS:
            forget(keep=_MOST_PROGRAMS // 2)
    return program


def forget(keep: int = 0) -> None:
    """Let go of all but the most recently used programs, here and in JAX's caches."""
    with _lock:
        if not keep:
            sizes_in_memory.cache_clear()
        for key in [*_programs][: max(0, len(_programs) - keep)]:
            del _programs[key]
            key[0].function.clear_cache()


def _loaded_or_compiled(signature: Signature, arguments: Any, name: str | None) -> Program:
    device, path = signature.devices[0], store.entry(name)
    if path and (kept := store.read(path)):
        with suppress(Exception):  # whatever stops it loading, compiling will do
            return Program.loaded(kept, device)
    traced = signature.function.trace(*arguments, **dict(signature.options))
    keep = partial(store.write, path) if path else None
    return Program.compiled(traced, device.platform == "cpu", signature.hasty, keep)
