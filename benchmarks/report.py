"""Figures, and the table that a benchmark run ends with."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

Figures = dict[str, float]


def once(call: Callable[[], Any]) -> tuple[Any, float]:
    """Its result, and the seconds that it took."""
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def timed(call: Callable[[], Any], patience: float = 2) -> tuple[Any, Figures]:
    """The first call, and the best of those repeated for about `patience` seconds."""
    seconds: list[float] = []
    while len(seconds) < 2 or (len(seconds) < 8 and sum(seconds[1:]) < patience):
        result, elapsed = once(call)
        seconds.append(elapsed)
    return result, {"first": seconds[0], "seconds": min(seconds[1:])}


def error(curve: np.ndarray, exact: np.ndarray) -> float:
    return float(np.max(np.abs(curve / exact - 1)))


def row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def header(*titles: str) -> str:
    """The first two lines of a Markdown table."""
    return row(*titles) + "\n" + "|---" * len(titles) + "|"


def table(contests: Iterable[tuple[str, dict[str, Figures]]]) -> Iterator[str]:
    """Markdown lines, from each workload's figures by contender."""
    yield "| workload | jaxcv, s | ratio | error | first call, s | peak MB | peers, s (error) |"
    yield "|---|---|---|---|---|---|---|"
    for workload, contenders in contests:
        peers = dict(contenders)
        if own := peers.pop("jaxcv", None):
            order = sorted(peers, key=lambda name: peers[name].get("seconds", np.inf))
            fastest = peers[order[0]].get("seconds", np.nan) if peers else np.nan
            cells = [
                workload,
                f"{own['seconds']:.3f}",
                _figure(fastest / own["seconds"], "{:.1f}×"),
                _figure(own.get("error"), "{:.0e}"),
                _figure(own.get("first"), "{:.1f}"),
                _figure(own.get("peak"), "{:.0f}"),
                ", ".join(_peer(name, peers[name]) for name in order),
            ]
            yield row(*cells)


def _figure(value: float | None, form: str) -> str:
    return "" if value is None or np.isnan(value) else form.format(value)


def _peer(name: str, figures: Figures) -> str:
    if not figures:
        return f"{name} not installed"
    return f"{name} {figures['seconds']:.3g}{_figure(figures.get('error'), ' ({:.0e})')}"
