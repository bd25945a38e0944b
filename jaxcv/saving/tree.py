"""Between objects and JSON. Each node is plain JSON, or a dict from one tag to its content.

Only the classes in `kinds` are made, and no constructor of theirs is run. What the user wrote is
not stored: a node says where to find it in the model, which is passed again.
"""

import dataclasses
import datetime
import decimal
import hashlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from jaxcv.core import Model, Predictor
from jaxcv.core.candidates import Unset
from jaxcv.core.names import Columns, is_labelled
from jaxcv.engine.resources import Resources
from jaxcv.saving.kinds import KINDS

_TEXTS: dict[str, Callable[[str], Any]] = {
    "float": float,
    "decimal": decimal.Decimal,
    "datetime": datetime.datetime.fromisoformat,
    "date": datetime.date.fromisoformat,
    "bytes": bytes.fromhex,
    "dtype": np.dtype,
    "unset": Unset,
    "place": lambda place: dataclasses.replace(Resources.of(devices=1), place=place),
}


class Writer:
    """`reduced` gives the fields to store of an object."""

    def __init__(self, model: Any, reduced: Callable[[Any], Any]) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self.borrowed = ""  # the name of the model's class, if any node points into it
        self._model, self._reduced = model, reduced

    def node(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return {"scalar": self.node(np.asarray(value))}
        if value is None or type(value) in (bool, int, str):
            return value
        if isinstance(value, float) and math.isfinite(value):
            return value
        if isinstance(value, np.ndarray | jax.Array):
            return self._array(np.asarray(value))
        if (text := _as_text(value)) is not None:
            return text
        if isinstance(value, Columns):
            return {"columns": [self.node([*value]), self.node(value.sources)]}
        if type(value) is list:
            return [*map(self.node, value)]
        if type(value) is tuple:
            return {"tuple": self.node([*value])}
        if isinstance(value, range):
            return {"range": [value.start, value.stop, value.step]}
        if is_labelled(value) and not dataclasses.is_dataclass(value):
            return {"dict": [self.node([*pair]) for pair in value.items()]}
        if type(value).__name__ == "Interval":  # a level that pandas.cut made
            return {"interval": self.node([value.left, value.right, value.closed])}
        return self._object(value)

    def _array(self, array: np.ndarray) -> Any:
        if array.dtype == object:
            return {"objects": [array.shape, self.node(array.ravel().tolist())]}
        if array.size > 1 and not any(array.strides):
            return {"filled": [array.shape, self.node(array.flat[0])]}
        content = hashlib.sha256(f"{array.shape}{array.dtype}".encode() + array.tobytes())
        self.arrays[name := f"{content.hexdigest()[:20]}.npy"] = array
        return {"array": name}

    def _object(self, value: Any) -> Any:
        kind, name = type(value), type(value).__name__.lstrip("_")
        if KINDS.get(name) is not kind and not isinstance(value, Predictor):
            return self._borrowed(value)
        own = self._reduced(value)
        if KINDS.get(name) is not kind:
            self.borrowed, name = type(self._model).__name__, kind.__qualname__
            name = f".{name}" if name in KINDS else name  # so as not to be taken for one of those
        return {"object": [name, {field: self.node(part) for field, part in own.items()}]}

    def _borrowed(self, value: Any) -> Any:
        for path, part in _parts(self._model, []):
            if part is value or (isinstance(value, Model) and type(part) is type(value)):
                self.borrowed = type(self._model).__name__
                return {"model": path}
        raise ValueError(
            f"The result holds a {type(value).__name__}, which cannot be saved. Labels must be "
            "numbers, text or dates, and a model's parameters arrays in dicts, lists or tuples."
        )


class Reader:
    def __init__(self, model: Any, array: Callable[[str], Any], refusal: type[Exception]) -> None:
        self._model, self._array, self._refusal = model, array, refusal

    def value(self, node: Any) -> Any:
        if not isinstance(node, dict):
            return [*map(self.value, node)] if isinstance(node, list) else node
        [(tag, content)] = node.items()
        if tag in _TEXTS:
            return _TEXTS[tag](content)
        if tag == "object":
            return self._object(*content)
        match tag, self.value(content):
            case "array", name:
                return self._array(name)
            case "scalar", array:
                return array[()]
            case "filled", [shape, value]:
                return np.broadcast_to(value, shape)
            case "objects", [shape, values]:
                return np.fromiter(values, object).reshape(shape)
            case "tuple", values:
                return tuple(values)
            case "dict", pairs:
                return dict(pairs)
            case "range", ends:
                return range(*ends)
            case "columns", [names, sources]:
                (columns := Columns(names)).sources = sources
                return columns
            case "interval", ends:
                import pandas

                return pandas.Interval(*ends)
            case "model", path:
                for own, part in _parts(self._model, []):
                    if own == path:
                        return part
                raise self._refusal(f"needs the model's {'.'.join(path)}, which this one lacks.")
        raise KeyError(tag)

    def _object(self, name: str, nodes: dict[str, Any]) -> Any:
        """A user's own predictor is found among the classes that have been defined already."""
        own = [one for one in _subclasses(Predictor) if one.__qualname__ == name.lstrip(".")]
        kind, fields = KINDS.get(name) or own[-1], {k: self.value(v) for k, v in nodes.items()}
        if issubclass(kind, tuple):
            return kind(**fields)
        vars(made := object.__new__(kind)).update(fields)
        return made


def _as_text(value: Any) -> dict[str, str] | None:
    match value:
        case float():
            return {"float": str(value)}
        case decimal.Decimal():
            return {"decimal": str(value)}
        case datetime.date():
            return {
                "datetime" if isinstance(value, datetime.datetime) else "date": value.isoformat()
            }
        case bytes():
            return {"bytes": value.hex()}
        case np.dtype():
            return {"dtype": value.name}
        case Unset():
            return {"unset": value.value}
        case Resources():
            return {"place": value.place}
    return None


def _parts(model: Any, path: list[str]) -> Iterator[tuple[list[str], Any]]:
    """A model, its options, and those of any model inside it, each with the way there."""
    yield path, model
    for field in dataclasses.fields(model) if isinstance(model, Model) else ():
        yield from _parts(getattr(model, field.name), [*path, field.name])


def _subclasses(kind: Any) -> list[type]:
    return [one for child in kind.__subclasses__() for one in (child, *_subclasses(child))]
