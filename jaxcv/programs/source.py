"""Which code of jaxcv's is running, so that no process is given a program that other code made."""

import hashlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any


class Source:
    """The files as they were on import, and whether the modules still hold what those define."""

    def __init__(self) -> None:
        self._digest: bytes | None = None
        self._namespaces: list[Any] = []
        self._members: list[Any] = []

    def note(self) -> None:
        """Call it once jaxcv has been imported. A zip or a frozen program has no files to read."""
        files = sorted(filter(Path.is_file, Path(__file__).parents[1].rglob("*.py")))
        modules = [one for name, one in [*sys.modules.items()] if _is_traced(name)]
        values = [value for module in modules for value in vars(module).values()]
        classes = [one for one in values if isinstance(one, type) and _is_traced(one.__module__)]
        self._namespaces = [*dict.fromkeys([*modules, *classes])]
        self._members = self._present()
        if Path(__file__) in files:
            self._digest = hashlib.sha256(b"\0".join(map(Path.read_bytes, files))).digest()

    def digest(self) -> bytes | None:
        """None for good after any patch or reload, since JAX keeps what it has traced."""
        if [*map(id, self._present())] != [*map(id, self._members)]:
            self._digest = None
        return self._digest

    def _present(self) -> list[Any]:
        """Python itself adds submodules, and data with names like `__slotnames__`."""
        return [
            value
            for namespace in self._namespaces
            for name, value in [*vars(namespace).items()]
            if not isinstance(value, ModuleType) and (callable(value) or not name.startswith("__"))
        ]


def _is_traced(module: str) -> bool:
    return module.startswith("jaxcv.") and not module.startswith("jaxcv.programs")


source = Source()
