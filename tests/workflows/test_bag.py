import numpy as np
import pytest

import jaxcv
from jaxcv import Bootstrap, KNNClassifier, Lasso, Ridge
from tests import reference
from tests.examples import close, regression

X, Y = regression(60, 6)
NEW, _ = regression(7, 6, seed=1)
W = np.random.default_rng(0).uniform(0.2, 3, 60)
W /= W.mean()


@pytest.mark.parametrize(
    ("model", "y", "at"), [(Lasso(), Y, 0.2), (KNNClassifier(), Y > 2, 3)], ids=["lasso", "knn"]
)
def test_equals_the_average_of_plain_refits(model, y, at):
    bagged = jaxcv.bag(model, X, y, Bootstrap(5), at, sample_weight=W)
    test = bagged.splits.test
    each = np.array(
        [
            reference.predictions(model, X, 1.0 * y, w * W, [at], np.vstack([X, NEW]))[:, 0]
            for w in bagged.splits.train
        ]
    )
    mean, seen = each[:, 60:].mean(axis=0), test.any(axis=0)
    if model.classifies:
        close(bagged.predict_proba(NEW)[:, 1], mean, atol=1e-12)
    close(1.0 * bagged.predict(NEW), 1.0 * (mean > 0.5) if model.classifies else mean)
    held_out = (test * each[:, :60]).sum(axis=0) / np.where(seen, test.sum(axis=0), np.nan)
    close(bagged.oob_predictions, held_out, atol=1e-12)
    close(bagged.oob_score, np.average((held_out - y)[seen] ** 2, 0, W[seen]))
    assert bagged.at == at
    assert "tuning error" not in str(bagged)


def test_coefficient_quantiles_and_selection_frequencies():
    bagged = jaxcv.bag(Lasso(), X, Y, Bootstrap(25), 0.05)
    coefs = np.array([reference.linear_path(X, Y, w, [0.05], 1)[0][0] for w in bagged.splits.train])
    close(bagged.coef_quantiles([0.1, 0.9]), np.quantile(coefs, [0.1, 0.9], axis=0))
    close(bagged.selection_frequencies, np.mean(coefs != 0, axis=0))
    assert 0 < bagged.selection_frequencies[5] < 1


def test_each_target_is_tuned_if_no_value_is_given():
    targets = np.column_stack([Y, np.random.default_rng(0).normal(size=60)])
    bagged = jaxcv.bag(Ridge(), X, targets, Bootstrap(25))
    close(bagged.at, jaxcv.resample(Ridge(), X, targets, Bootstrap(25)).best)
    alone = jaxcv.bag(Ridge(), X, targets[:, 1], Bootstrap(25), bagged.at[1])
    close(bagged.predict(NEW)[:, 1], alone.predict(NEW))
    close(bagged.oob_score[1], alone.oob_score)
    assert "tuning error" in str(bagged)


@pytest.mark.parametrize("at", [[0.1, 1], "worst", -1])
def test_a_bad_value_is_refused(at):
    with pytest.raises(ValueError, match=r"at must be|at least 0"):
        jaxcv.bag(Ridge(), X, Y, at=at)
