"""The folder in which programs are kept. No fault in it costs more than a compilation.

An entry is a checksum of its name and contents, and then the contents. Loading one runs its code,
so neither it nor the folder may be writable by anyone else.
"""

import hashlib
import os
import stat
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

import platformdirs

_MOST_BYTES = 2**29
_SUFFIX = ".program"  # no other file in the folder is touched
_CHECKSUM = hashlib.sha256().digest_size


def entry(name: str | None) -> Path | None:
    """Where a program belongs, unless it has no name, or there is no folder to use."""
    chosen = os.environ.get("JAXCV_CACHE")
    if chosen == "off" or name is None:
        return None
    with suppress(OSError, RuntimeError):  # the second is for a user with no home
        folder = Path(chosen or platformdirs.user_cache_dir("jaxcv", appauthor=False)).expanduser()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if _is_private(folder.stat()):
            return folder.absolute() / (name + _SUFFIX)
    return None


def read(path: Path) -> bytes | None:
    with suppress(OSError), path.open("rb") as file:
        checksum, contents = file.read(_CHECKSUM), file.read()
        if _is_private(os.fstat(file.fileno())) and checksum == _checksum(path, contents):
            with suppress(OSError):
                os.utime(path)  # which marks it as recently used
            return contents
    return None


def write(path: Path, contents: bytes) -> None:
    """It is renamed into place, so that other processes see all of it or none."""
    with suppress(OSError):
        with NamedTemporaryFile(dir=path.parent, suffix=_SUFFIX, delete_on_close=False) as file:
            file.write(_checksum(path, contents) + contents)
            file.close()
            os.replace(file.name, path)
        _trim(path.parent)


def _trim(folder: Path) -> None:
    """Delete the least recently used entries that do not fit."""
    entries, total = [], 0
    for path in folder.glob("*" + _SUFFIX):
        with suppress(FileNotFoundError):  # another process has just deleted it
            entries.append((path.stat(), path))
    for status, path in sorted(entries, key=lambda one: -one[0].st_mtime_ns):
        if (total := total + status.st_size) > _MOST_BYTES:
            path.unlink(missing_ok=True)


def _checksum(path: Path, contents: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + contents).digest()


def _is_private(status: os.stat_result) -> bool:
    """On Windows these fields say nothing, and a user's own folders are private."""
    shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return os.name == "nt" or (status.st_uid == os.getuid() and not shared)
