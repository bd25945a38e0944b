"""What a classifier gets right and wrong at each threshold, from weighted predictions."""

from typing import NamedTuple

import numpy as np


class Risks(NamedTuple):
    """Whether each row had the event, its predicted probability, and its weight."""

    event: np.ndarray
    probability: np.ndarray
    weight: np.ndarray

    def by_threshold(self, thresholds: np.ndarray) -> dict[str, np.ndarray]:
        """A row is flagged if its probability is at least the threshold."""
        order, w = np.argsort(-self.probability), self.weight / self.weight.sum(dtype=float)
        count = np.searchsorted(-self.probability[order], -thresholds, side="right")
        (hit, events), (alarm, others) = (
            (sums[count], sums[-1])
            for own in (w * self.event, w * (1 - self.event))
            for sums in [np.append(0, own[order].cumsum())]
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            return {
                "threshold": thresholds,
                "flagged": hit + alarm,
                "sensitivity": hit / events,
                "specificity": 1 - alarm / others,
                "ppv": hit / (hit + alarm),
                "npv": (others - alarm) / ((others - alarm) + (events - hit)),
                "f1": 2 * hit / (hit + alarm + events),
                "net_benefit": hit - alarm * thresholds / (1 - thresholds),
            }

    def roc(self) -> tuple[np.ndarray, np.ndarray]:
        """The false and true positive rates, from (0, 0) to (1, 1)."""
        table = self.by_threshold(np.append(np.inf, np.unique(self.probability)[::-1]))
        return 1 - table["specificity"], table["sensitivity"]

    def calibration(self, bins: int) -> tuple[np.ndarray, np.ndarray]:
        """The mean probability and the share of events, in bins of about equal weight."""
        shares = np.arange(1, bins) / bins
        cuts = np.quantile(self.probability, shares, weights=self.weight, method="inverted_cdf")
        which = np.unique(cuts.searchsorted(self.probability), return_inverse=True)[1]
        total, expected, seen = (np.bincount(which, self.weight * v) for v in (1, *self[1::-1]))
        return expected / total, seen / total
