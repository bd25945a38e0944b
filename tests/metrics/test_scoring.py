"""Scores that could overflow, be undefined, or be taken on the wrong scale."""

import numpy as np
import optax
import pytest

import jaxcv
from jaxcv import KFold, Logistic, Ridge
from tests.examples import FOLDS_OF_FORTY, close, forty_rows, sixty_rows
from tests.test_contract import linear, zeros

X, Y = forty_rows()
GRID = [1, 0.1, 0.01]
ON_LOGITS = jaxcv.OptaxModel(
    zeros, linear, optax.sgd(1.0, momentum=0.5), loss=optax.sigmoid_binary_cross_entropy
)


@pytest.mark.usefixtures("x64")
def test_a_mean_that_underflows_has_a_finite_deviance():
    table, rng = sixty_rows()
    y = rng.poisson(np.exp(1 + 0.5 * table[:, 0]))
    table[7, 0], y[7] = -9999, 2
    problem = jaxcv.Poisson(1), table, y, KFold(4), [100, 1, 0.1, 0.01]
    result = jaxcv.resample(*problem)
    close(result.mean, [1.986, 183.3, 408.9, 437.6], 3e-4)
    close(result.estimate("pooled"), result.mean)
    close(jaxcv.curves(*problem), result.scores)


def test_a_model_with_its_own_loss_is_scored_by_it():
    result = jaxcv.resample(ON_LOGITS, X, Y > 0, FOLDS_OF_FORTY, GRID)
    same = Logistic(standardize=False, intercept=False)
    assert result.metric == "loss"
    close(result.scores, jaxcv.resample(same, X, Y > 0, FOLDS_OF_FORTY, GRID).scores)


@pytest.mark.parametrize("metric", ["log_loss", "brier", "error"])
def test_logits_are_not_taken_for_probabilities(metric):
    with pytest.raises(ValueError, match=f"'{metric}' needs probabilities"):
        jaxcv.resample(ON_LOGITS, X, Y > 0, FOLDS_OF_FORTY, GRID, metric=metric)
    assert np.isnan(jaxcv.curves(ON_LOGITS, X, Y > 0, 4, GRID, metric=metric)[:, -1]).all()


def test_the_first_metric_selects_for_all():
    problem = Logistic(), X, Y > 0, FOLDS_OF_FORTY
    result = jaxcv.resample(*problem, metric=["log_loss", "error"])
    error = result["error"]
    assert error.grid[error.mean.argmin()] != result.best
    assert (error.best, error.one_se) == (result.best, result.one_se)
    close(error.predict_proba(X), result.predict_proba(X))
    assert "The choices are those of log_loss" in str(error)


def test_one_dead_target_does_not_stop_the_others():
    targets = np.column_stack([Y, X[:, 2] + 0.1 * Y, 0 * Y])
    with pytest.warns(UserWarning, match="for 1 of 3 targets") as caught:
        result = jaxcv.resample(Ridge(), X, targets, FOLDS_OF_FORTY, GRID, metric="correlation")
    assert sum("undefined" in str(one.message) for one in caught) == 1
    close(result.mean[:, 0], [0.91112188, 0.91509338, 0.91347961])
    assert np.isnan([*result.mean[:, 2], result.best[2], result.one_se[2]]).all()
    assert (result.predict(X)[:, 2] == 0).all()
    assert "nan" in str(result)
    bagged = jaxcv.bag(Ridge(), X, targets, FOLDS_OF_FORTY, result.best)
    assert bagged.at[:2].tolist() == result.best[:2].tolist()
    with pytest.warns(UserWarning, match="for 1 of 3 targets"):
        outer = jaxcv.nested(Ridge(), X, targets, 4, 4, GRID, metric="correlation")
    assert np.isnan(outer.mean).tolist() == [False, False, True]


def test_compare_refuses_two_different_losses():
    models = {"logits": ON_LOGITS, "huber": ON_LOGITS.replace(loss=optax.huber_loss, steps=1)}
    results = {k: jaxcv.resample(v, X, Y > 0, FOLDS_OF_FORTY, [1]) for k, v in models.items()}
    assert jaxcv.compare(dict.fromkeys("ab", results["huber"])).difference == [0]
    with pytest.raises(ValueError, match="another loss"):
        jaxcv.compare(results)


def test_a_training_set_with_no_counts_is_named():
    with pytest.raises(ValueError, match=r"infinite at every grid value in resample 2.*no counts"):
        jaxcv.resample(jaxcv.Poisson(), X, np.arange(40) % 8 == 2, FOLDS_OF_FORTY, GRID)
