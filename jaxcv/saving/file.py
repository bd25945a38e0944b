"""`save` and `load`. A file is a zip of `result.json` and NumPy arrays; see docs/saving.md."""

import io
import json
import os
import zipfile
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from jaxcv.results.report import Reported
from jaxcv.saving import contents
from jaxcv.saving.tree import Reader, Writer

FORMAT, VERSION = "jaxcv result", 1
_INDEX = "result.json"


class Refusal(ValueError):
    """The file is sound, but cannot be loaded in this way."""


def save(result: Reported, path: str | os.PathLike[str]) -> None:
    writer = Writer(contents.model_of(result), contents.reduced)
    tree = writer.node(result)
    check = writer.node(contents.probe(result)) if writer.borrowed else None
    header = {"format": FORMAT, "version": VERSION, "jaxcv": metadata.version("jaxcv")}
    index = header | {"needs_model": writer.borrowed, "check": check, "result": tree}
    path = Path(path).expanduser()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"{path} cannot be written, since its folder does not exist.")
    with TemporaryDirectory(dir=path.parent) as folder:  # so that a failure spares an older file
        with zipfile.ZipFile(draft := Path(folder, "draft"), "w", zipfile.ZIP_DEFLATED) as file:
            file.writestr(_INDEX, json.dumps(index, allow_nan=False))
            for name, array in writer.arrays.items():
                with file.open(name, "w", force_zip64=True) as entry:
                    np.save(entry, array, allow_pickle=False)
        draft.replace(path)


def load(path: str | os.PathLike[str], model: Any = None) -> Any:
    """Read a result that `save` wrote. No code in the file is run.

    Args:
        model: The model again, if it holds functions or classes of your own.
    """
    with open(Path(path).expanduser(), "rb") as source:
        try:
            result, check = _read(zipfile.ZipFile(source), model)
        except Refusal as refusal:
            raise ValueError(f"{path} {refusal}") from None
        except Exception as error:  # damage may show up as any error
            raise ValueError(f"{path} is damaged, or is not a saved result: {error!r}") from error
    if check is not None and not contents.agrees(result, check):
        raise ValueError(f"model does not predict as the one that was saved in {path} did.")
    return result


def _read(file: zipfile.ZipFile, model: Any) -> tuple[Reported, Any]:
    index = json.loads(file.read(_INDEX))
    if index["format"] != FORMAT:
        raise KeyError(index["format"])
    if index["version"] > VERSION:
        raise Refusal(
            f"has format version {index['version']}, from jaxcv {index.get('jaxcv')}. This jaxcv "
            f"reads up to version {VERSION}, so upgrade it."
        )
    if (needed := index["needs_model"]) and type(model).__name__ != needed:
        raise Refusal(
            f"is of a {needed} with code of your own, which a file does not hold. Pass the same "
            f"model again, as load(path, model=...){f'; got {model!r}' * (model is not None)}."
        )

    def array(name: str) -> np.ndarray:
        return np.load(io.BytesIO(file.read(name)), allow_pickle=False)

    reader = Reader(model, array, Refusal)
    if not isinstance(result := reader.value(index["result"]), Reported):
        raise TypeError(type(result).__name__)
    return result, reader.value(index["check"])
