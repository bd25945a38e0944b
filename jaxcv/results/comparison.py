"""`Comparison`: paired differences between models."""

import dataclasses
from typing import Any

import numpy as np

from jaxcv.results import frames, summary
from jaxcv.results.report import Report, Reported


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Comparison(Reported):
    """One entry for each pair of models, with a last axis of targets if there are several."""

    pairs: list[tuple[Any, Any]]
    difference: np.ndarray
    """The first model's mean score less the second's."""
    se: np.ndarray
    low: np.ndarray
    high: np.ndarray
    """The ends of each difference's t interval, which is not adjusted for the number of pairs."""
    p_value: np.ndarray
    """Two-sided, and adjusted by Holm's method over all entries."""
    p_unadjusted: np.ndarray
    metric: str
    greater_is_better: bool
    level: float

    def to_frame(self, backend: str | None = None) -> Any:
        """A row for each pair."""
        return frames.frame(self._table(), backend)

    def _table(self) -> frames.Columns:
        first, second = (
            np.fromiter(names, object)[:, None] for names in zip(*self.pairs, strict=True)
        )
        fields = "difference", "se", "low", "high", "p_value"
        return {
            "first": first,
            "second": second,
            **({"target": np.arange(self.se.shape[1])} if self.se.ndim > 1 else {}),
            **{name: getattr(self, name).reshape(len(first), -1) for name in fields},
        }

    def _report(self) -> Report:
        rows = [["", "difference", f"{100 * self.level:g}% interval", "p (Holm)"]]
        for i, (a, b) in enumerate(self.pairs):
            entries = [
                np.ravel(v[i])[: summary.SHOWN_TARGETS]
                for v in (self.difference, self.low, self.high, self.p_value)
            ]
            for t, (difference, low, high, p) in enumerate(zip(*entries, strict=True)):
                label = f"{a} − {b}" + f", target {t}" * (self.difference.ndim > 1)
                rows.append([label, f"{difference:.4g}", f"{low:.4g} to {high:.4g}", f"{p:.2g}"])
        better = "higher" if self.greater_is_better else "lower"
        better = "nearer to 1" if self.metric == "calibration_slope" else better
        title = f"Paired differences in {self.metric}, where {better} is better"
        note = ["The p-values allow for the number of comparisons, and the intervals do not."]
        return Report([title], rows, note * (len(rows) > 2))
