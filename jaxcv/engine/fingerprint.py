"""A name for a value, the same in any process, that changes if the user's code or data does."""

import dataclasses
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import jax
import joblib
import numpy as np

_INSTALLED = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))


def fingerprint(value: Any) -> str:
    return joblib.hash(repr(_described(value, {})))


def _described(value: Any, seen: dict[int, Any]) -> Any:
    """In plain values. A function counts by its code, and by all that it reads."""
    describe = partial(_described, seen=seen)
    if value is None or isinstance(value, str | bytes | int | float | np.generic):
        return value
    if isinstance(value, np.ndarray | jax.Array):
        if jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            value = jax.random.key_data(value)
        array = np.asarray(value)
        return describe(array.tolist()) if array.dtype == object else joblib.hash(array)
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, tuple):
        return [*map(describe, value)]
    if id(value) in seen:
        return [*seen].index(id(value))
    seen[id(value)] = value
    if isinstance(value, list | dict):
        return describe(tuple(value.items() if isinstance(value, dict) else value))
    if isinstance(value, set | frozenset):
        return describe(tuple(sorted(value, key=repr)))
    return describe(parts) if (parts := _parts(value)) is not None else _pickled(value)


def _parts(value: Any) -> tuple[Any, ...] | None:
    if isinstance(value, type):
        own = {} if _is_installed(value) else vars(value)
        members = [(k, v) for k, v in own.items() if isinstance(v, FunctionType) or k[0] != "_"]
        return value.__qualname__, *members, *(value.__bases__ if own else ())
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_consts
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, FunctionType) and not _is_installed(value):
        names, closed = _names(value.__code__), inspect.getclosurevars(value).nonlocals
        read = _read(value.__globals__ | dict(closed), names | closed.keys())
        return value.__code__, value.__defaults__, value.__kwdefaults__, *read
    if callable(value) and hasattr(value, "__wrapped__"):
        return (value.__wrapped__,)
    if isinstance(value, FunctionType):
        return value.__qualname__, *(_bound(value) if "<locals>" in value.__qualname__ else ())
    if hasattr(value, "get_params"):  # one of scikit-learn's estimators
        return type(value), value.get_params(deep=False)
    if dataclasses.is_dataclass(value):
        return type(value), *(getattr(value, f.name, None) for f in dataclasses.fields(value))
    return None if _is_installed(type(value)) else (type(value), getattr(value, "__dict__", None))


def _read(namespace: dict[str, Any], names: set[str]) -> Iterator[tuple[str, Any]]:
    """What has one of these names, here or in any module of the user's that has one."""
    for name in sorted(names & namespace.keys()):
        yield name, (value := namespace[name])
        if isinstance(value, ModuleType) and not _is_installed(value):
            yield from _read(vars(value), names - {name})


def _bound(function: FunctionType) -> tuple[Any, ...]:
    closed = inspect.getclosurevars(function).nonlocals
    return function.__defaults__, function.__kwdefaults__, tuple(closed.items())


def _names(code: CodeType) -> set[str]:
    inner = (_names(one) for one in code.co_consts if isinstance(one, CodeType))
    return set(code.co_names).union(*inner)


def _is_installed(code: Any) -> bool:
    own = vars(code) if isinstance(code, ModuleType) else getattr(code, "__globals__", None)
    name = own.get("__name__") if isinstance(own, dict) else code.__module__
    if (package := str(name).partition(".")[0]) == "jaxcv" or package in sys.stdlib_module_names:
        return name != "__main__"
    return str(getattr(sys.modules.get(str(name)), "__file__", "")).startswith(_INSTALLED)


def _pickled(value: Any) -> str:
    try:
        return joblib.hash(value)
    except Exception:  # a lock or a file, say, which holds no setting
        return type(value).__qualname__
