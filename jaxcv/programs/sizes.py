"""The sizes at which each kind of job has been compiled, in this process or an earlier one.

They are only hints. Any size that suits a job gives its result, and at worst has to be compiled.
"""

import json
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from jaxcv.core.sizes import Size
from jaxcv.programs import store
from jaxcv.programs.signature import Signature

_MOST_KINDS = 256


def kept_or_new(kind: Signature, suits: Callable[[Size], bool], new: Callable[[], Size]) -> Size:
    """The oldest size that suits, so that a job which runs again gets the same one."""
    known = sizes_in_memory(kind)
    if size := next(filter(suits, known), None):
        return size
    path = store.entry(kind.digest())
    kept = _read(path) if path else []
    known.append(size := next(filter(suits, kept), None) or new())
    if path and size not in kept:
        store.write(path, json.dumps([*kept, size]).encode())
    return size


@lru_cache(_MOST_KINDS)
def sizes_in_memory(kind: Signature) -> list[Size]:
    return []


def _read(path: Path) -> list[Size]:
    return [Size(*lengths) for lengths in json.loads(store.read(path) or "[]")]
