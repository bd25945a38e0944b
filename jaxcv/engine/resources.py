"""What a job may use: memory, devices and the terminal."""

import itertools
import numbers
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import jax
import numpy as np
import psutil
from jax.experimental import multihost_utils

from jaxcv.core import checks
from jaxcv.core.runtime import require_unforked

_SAFE_SHARE = 0.5  # of the memory: the rest is for the user's own arrays, and for the runtime
_PREFIXES = "KMGT"


class OverBudget(ValueError):
    """A job, or the `pending` resamples of one, cannot fit in memory."""

    pending: np.ndarray | None = None

    @classmethod
    def of(cls, what: str, needed: float, allowed: int, reduce: str) -> "OverBudget":
        return cls(
            f"{what} needs at least {_size(needed)} of memory, but the budget is {_size(allowed)}. "
            f"Raise memory=, or reduce {reduce}."
        )


@dataclass(frozen=True)
class Resources:
    memory: int  # bytes on each device
    devices: tuple[Any, ...]
    progress: bool | None
    place: str  # the devices, in words

    @classmethod
    def of(cls, memory: Any = None, devices: Any = None, progress: Any = None) -> "Resources":
        require_unforked()
        if progress is not None:
            checks.require_flag("progress", progress)
        devices = _read_devices(devices)
        allowed = _default_memory(devices) if memory is None else _read_bytes(memory)
        if spans_hosts(devices):  # every host must cut a job in the same way
            allowed = min(map(int, multihost_utils.process_allgather(np.float32(allowed))))
        count = f"{len(devices)} × " * (len(devices) > 1)
        return cls(allowed, devices, progress, count + devices[0].device_kind)

    @property
    def platform(self) -> str:
        return self.devices[0].platform

    def require(self, what: str, needed: float, reduce: str) -> None:
        if needed > self.memory:
            raise OverBudget.of(what, needed, self.memory, reduce)

    def __reduce__(self) -> Any:
        """A result may be unpickled on another machine, where it uses one device."""
        return Resources.of, (None, 1), {"place": self.place}


def spans_hosts(devices: tuple[Any, ...]) -> bool:
    return len({device.process_index for device in devices}) > 1


def local_devices(devices: tuple[Any, ...]) -> list[Any]:
    return [device for device in devices if device.process_index == jax.process_index()]


def _read_devices(devices: Any) -> tuple[Any, ...]:
    given = jax.default_device.value if devices is None else devices
    if given is None or (isinstance(given, str) and given in ("cpu", "gpu", "tpu")):
        try:
            return tuple(jax.devices(given))
        except RuntimeError as error:
            raise ValueError(f"devices={given!r}, but JAX finds none: {error}") from None
    if isinstance(given, numbers.Integral):
        checks.require_integer("devices", given, 1)
        if int(given) > jax.local_device_count():
            raise ValueError(f"devices is {given}, but this process has {jax.local_devices()}.")
        return tuple(jax.local_devices()[: int(given)])
    listed = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not all(isinstance(device, jax.Device) for device in listed) or (
        len({device.platform for device in listed}) != 1 or len(set(listed)) < len(listed)
    ):
        raise ValueError(
            'devices must be a count, "cpu", "gpu", "tpu", or a list of different devices of one '
            f"kind from jax.devices(); got {devices!r}."
        )
    hosts = {device.process_index for device in listed}
    if hosts not in ({jax.process_index()}, set(range(jax.process_count()))):
        raise ValueError("devices must all belong to this process, or include some of every one.")
    return listed


def _read_bytes(memory: Any) -> int:
    size = memory
    if isinstance(memory, str) and (
        parts := re.fullmatch(r"(\d+\.?\d*) ?(?:([KMGT])(I?))?B?", memory.strip().upper())
    ):
        number, prefix, binary = parts.groups()
        size = float(number) * (1024 if binary else 1000) ** (1 + _PREFIXES.find(prefix or "B"))
    if isinstance(size, bool) or not (isinstance(size, numbers.Real) and 1 <= float(size) < np.inf):
        raise ValueError(f'memory must be bytes, or a size such as "2GB"; got {memory!r}.')
    return int(float(size))


def _size(count: float) -> str:
    """Rounded up, so that it can be passed back."""
    power = int(np.clip(np.log10(max(count, 1)) // 3, 1, len(_PREFIXES)))
    return f"{np.ceil(10 * count / 1000**power) / 10:.1f} {_PREFIXES[power - 1]}B"


def _default_memory(devices: tuple[Any, ...]) -> int:
    local = local_devices(devices)
    if local[0].platform == "cpu":
        return int(_SAFE_SHARE * host_memory() / len(local))
    limits = ((device.memory_stats() or {}).get("bytes_limit", host_memory()) for device in local)
    return int(_SAFE_SHARE * min(limits))


@lru_cache
def host_memory(root: Path = Path("/")) -> int:
    """The machine's memory, or the lower limit that a container or a scheduler has set."""
    limits, listing, top = [psutil.virtual_memory().total], root / "proc/self/cgroup", Path("/")
    for line in listing.read_text().splitlines() if listing.exists() else []:
        _, controller, group = line.split(":", 2)
        # Version 1 of cgroups names a controller. Version 2 throttles a process above memory.high.
        names = ["memory.limit_in_bytes"] if controller else ["memory.max", "memory.high"]
        for folder, name in itertools.product((Path(group), *Path(group).parents), names):
            file = root / "sys/fs/cgroup" / controller / folder.relative_to(top) / name
            if file.exists() and (limit := file.read_text().strip()).isdigit():
                limits.append(int(limit))
    return min(limits)
