"""The state of JAX in the caller's process, on which no result may depend."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import jax

_started: dict[str, int] = {}  # holds the process in which JAX first ran


@contextmanager
def standard_settings() -> Iterator[None]:
    """JAX's default settings, in this thread. NaN and infinity are ordinary values here."""
    require_unforked()
    with ExitStack() as stack:
        stack.enter_context(jax.numpy_rank_promotion("allow"))
        stack.enter_context(jax.numpy_dtype_promotion("standard"))
        stack.enter_context(jax.disable_jit(False))
        stack.enter_context(jax.debug_nans(False))
        stack.enter_context(jax.debug_infs(False))
        stack.enter_context(jax.transfer_guard("allow"))
        # Under a caller's transformation, the mesh is theirs to keep.
        if not jax.sharding.get_abstract_mesh().empty and not _is_tracing():
            stack.enter_context(jax.set_mesh(None))
        yield


def require_unforked() -> None:
    if _started.setdefault("in", os.getpid()) != os.getpid():
        raise RuntimeError(
            "This process was forked from one that had run JAX, whose threads it lacks, so it "
            'would hang. Start workers by spawn: multiprocessing.get_context("spawn").Pool().'
        )


def _is_tracing() -> bool:
    return isinstance(jax.lax.iota("int32", 1), jax.core.Tracer)


def _note_start(*_: Any, **__: Any) -> None:
    _started.setdefault("in", os.getpid())


jax.monitoring.register_event_duration_secs_listener(_note_start)  # the caller's own compilations
