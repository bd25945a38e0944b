"""The metrics and tools of risk models equal scikit-learn's, with weights and ties."""

from functools import partial

import numpy as np
import pytest
from matplotlib import pyplot
from scipy import special
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression

import jaxcv
from jaxcv.metrics.named import as_scorer
from tests.examples import close, regression

X, Y = regression(90, 4, noise=3)
EVENT = 1 * (np.quantile(Y, 0.6) < Y)


def slope(y, p, sample_weight):
    line = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-13)
    return line.fit(special.logit(p)[:, None], y, sample_weight).coef_[0, 0]


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("seed", range(3))
def test_metrics_with_weights_and_ties(seed):
    rng = np.random.default_rng(seed)
    p, w = rng.integers(1, 10, 60) / 10, rng.integers(0, 4, 60) * rng.uniform(0.5, 2, 60)
    y = 1.0 * (rng.random(60) < p**2)
    for name, peer, given in [
        ("sensitivity", metrics.recall_score, p > 0.5),
        ("specificity", partial(metrics.recall_score, pos_label=0), p > 0.5),
        ("balanced_accuracy", metrics.balanced_accuracy_score, p > 0.5),
        ("f1", metrics.f1_score, p > 0.5),
        ("pr_auc", metrics.average_precision_score, p),
        ("calibration_slope", slope, p),
    ]:
        own = as_scorer(name, False)(y[:, None, None], p[:, None, None], w)
        close(own[0, 0], peer(y, given, sample_weight=w), 1e-9)

    y, p = np.eye(3)[rng.integers(0, 3, 60)], special.softmax(rng.integers(0, 3, (60, 3)), axis=1)
    for name, expected in [
        (
            "balanced_accuracy",
            metrics.balanced_accuracy_score(y.argmax(1), p.argmax(1), sample_weight=w),
        ),
        ("f1", metrics.f1_score(y.argmax(1), p.argmax(1), average="macro", sample_weight=w)),
        ("pr_auc", metrics.average_precision_score(y, p.round(12), sample_weight=w)),
    ]:
        close(as_scorer(name, True)(y[:, None], p[:, None], w)[0, 0], expected, 1e-9)


@pytest.mark.usefixtures("x64")
def test_a_slope_is_undefined_for_constant_or_separating_predictions():
    y, p = np.array([0.0, 0, 1, 1]), np.array([[0.3, 0.1], [0.3, 0.2], [0.3, 0.6], [0.3, 0.9]])
    assert np.isnan(
        as_scorer("calibration_slope", False)(y[:, None, None], p[..., None], np.ones(4))
    ).all()


def test_the_best_slope_is_the_nearest_to_one():
    result = jaxcv.resample(
        jaxcv.Logistic(), X, EVENT, 3, np.geomspace(9, 1e-3, 9), metric="calibration_slope"
    )
    assert result.best == result.grid[np.abs(result.mean - 1).argmin()]


@pytest.mark.parametrize("workflow", ["resample", "nested"])
def test_tools_read_the_held_out_predictions(workflow):
    splits = [3] * (1 + (workflow == "nested"))
    options = {"keep_predictions": True, "metric": ["log_loss", "auc"]}
    result = getattr(jaxcv, workflow)(
        jaxcv.Logistic(), X, EVENT, *splits, [9, 0.1, 0.03], **options
    )
    p = result.predictions if workflow == "nested" else result.predictions[:, result.mean.argmin()]
    close(
        result.plot_roc().lines[1].get_xydata().T,
        metrics.roc_curve(EVENT, p, drop_intermediate=False)[:2],
        atol=1e-12,
    )
    seen, expected = calibration_curve(EVENT, p, n_bins=5, strategy="quantile")
    close(result.plot_calibration(bins=5).lines[1].get_xydata().T, [expected, seen])
    pyplot.close("all")
    [row] = result.threshold_frame(0.3).to_dict("records")
    close(row["ppv"], metrics.precision_score(EVENT, p >= 0.3))
    close(row["npv"], metrics.precision_score(EVENT, p >= 0.3, pos_label=0))
    close(row["net_benefit"], np.mean((p >= 0.3) * np.where(EVENT, 1, -3 / 7)))
    if workflow == "nested":
        close(result["auc"].estimate("pooled"), metrics.roc_auc_score(EVENT, p))
        close(result.estimate("pooled"), metrics.log_loss(EVENT, p))


def test_a_plot_overlays_other_estimates():
    result = jaxcv.resample(jaxcv.Ridge(), X, Y, jaxcv.Bootstrap(5), [0.01, 0.1, 1])
    lines = {line.get_label(): line.get_ydata() for line in result.plot(estimates=[".632"]).lines}
    pyplot.close("all")
    close(lines[".632"], result.estimate(".632"))
    with pytest.raises(ValueError, match="for classifiers"):
        result.plot_roc()
