"""Each estimate, against its definition applied to plain refits."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import jaxcv
from jaxcv import Bootstrap, KFold, KNNClassifier, Ridge
from tests import reference
from tests.examples import close, regression

X, Y = regression(60, 6)
W = np.random.default_rng(0).uniform(0.2, 3, 60)
W /= W.mean()
LOSSES = {
    "mse": lambda y, p: (y - p) ** 2,
    "rmse": lambda y, p: (y - p) ** 2,
    "mae": lambda y, p: np.abs(y - p),
    "accuracy": lambda y, p: 1.0 * (y != (p > 0.5 + 1e-12)),
}
FINISH = {"rmse": np.sqrt, "accuracy": lambda error: 1 - error}


def refits(model, y, splits, grid):
    """Predictions for all rows: B×n×L by the resamples, and n×L by the fit to all rows."""
    *each, whole = (reference.predictions(model, X, y, w * W, grid, X) for w in [*splits.train, 1])
    return np.array(each), whole


@pytest.mark.parametrize("metric", LOSSES)
def test_estimates_from_losses(metric):
    model, y, grid = (
        (KNNClassifier(), 1.0 * (Y > 2), [1, 5])
        if metric == "accuracy"
        else (Ridge(), Y, [0.01, 1])
    )
    result = jaxcv.resample(
        model, X, y, Bootstrap(6), grid, metric=metric, sample_weight=W, keep_predictions=True
    )
    train, test, loss, finish = (
        result.splits.train,
        result.splits.test,
        LOSSES[metric],
        FINISH.get(metric, lambda x: x),
    )
    each, whole = refits(model, y, result.splits, grid)
    losses, seen = loss(y[:, None], each), test.any(axis=0)
    assert not seen.all()

    def by_row(values):
        return np.einsum("bn,bnl->nl", test, values)[seen] / test.sum(axis=0)[seen, None]

    apparent, held_out = W @ loss(y[:, None], whole) / 60, np.average(by_row(losses), 0, W[seen])
    chance = np.einsum("i,j,ijl->l", W, W, loss(y[:, None, None], whole)) / 3600
    capped = np.minimum(held_out, chance)
    rate = np.where(
        (held_out > apparent) & (chance > apparent), (capped - apparent) / (chance - apparent), 0
    )
    plain = 0.368 * apparent + 0.632 * held_out
    in_bag = np.einsum("bn,bnl->bl", train * W, losses) / (train @ W)[:, None]
    expected = {
        "pooled": finish(np.einsum("bn,bnl->l", test * W, losses) / (test @ W).sum()),
        "loo_bootstrap": finish(held_out),
        ".632": finish(plain),
        ".632+": finish(plain + (capped - apparent) * 0.368 * 0.632 * rate / (1 - 0.368 * rate)),
        "optimism": finish(apparent) + np.mean(finish(W @ losses / 60) - finish(in_bag), axis=0),
    }
    for name, curve in expected.items():
        close(result.estimate(name), curve)
    close(result.predictions[seen], by_row(each), atol=1e-12)
    assert np.isnan(result.predictions[~seen]).all()


def test_estimates_of_auc():
    y = 1.0 * (Y > 2)
    result = jaxcv.resample(Ridge(), X, y, Bootstrap(6), [0.1], metric="auc", sample_weight=W)
    each, whole = (v[..., 0] for v in refits(Ridge(), y, result.splits, [0.1]))
    b, row = np.nonzero(result.splits.test)
    close(result.estimate("pooled"), [roc_auc_score(y[row], each[b, row], sample_weight=W[row])])
    gaps = [
        roc_auc_score(y, p, sample_weight=W) - roc_auc_score(y, p, sample_weight=W * w)
        for p, w in zip(each, result.splits.train, strict=True)
    ]
    close(result.estimate("optimism"), [roc_auc_score(y, whole, sample_weight=W) + np.mean(gaps)])
    with pytest.raises(ValueError, match="needs a loss for each row"):
        result.estimate(".632")


def test_an_estimate_that_does_not_apply_is_refused():
    result = jaxcv.resample(Ridge(), X, Y, KFold(4), [0.3, 2, 0.001, 0.03])
    assert result.predictions is None
    with pytest.raises(ValueError, match="needs bootstrap resamples"):
        result.estimate("optimism")
    with pytest.raises(ValueError, match="There is no estimate 'jackknife'"):
        result.estimate("jackknife")
