import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import jaxcv
from tests.examples import close, regression

X, Y = regression(60, 6)
NAMES = ["_hidden", "$5 to $10", r"$\oops{$", "<b>", "e", "f"]
GRID = [0.3, 2, 0.001, 0.03]


@pytest.fixture
def result():
    return jaxcv.resample(jaxcv.Lasso(), pd.DataFrame(X, columns=NAMES), Y, 4, GRID)


def test_the_curve_shows_its_band_the_apparent_error_and_both_choices(result):
    ax, order = result.plot(Figure().subplots()), np.argsort(GRID)
    mean, apparent, best, one_se = ax.lines
    close(mean.get_ydata(), result.mean[order])
    close(apparent.get_ydata(), result.apparent[order])
    assert (best.get_xdata()[0], one_se.get_xdata()[0]) == (result.best, result.one_se)
    close(ax.collections[0].get_paths()[0].vertices[:, 1].max(), (result.mean + result.se).max())
    assert ax.get_xscale() == "log"


def test_column_names_stay_text(result):
    ax = result.plot_path(Figure().subplots())
    ax.figure.savefig(io.BytesIO())  # typesetting these names would raise
    assert set(NAMES) < {text.get_text() for text in ax.get_legend().get_texts()}
    effects = result.coef_path[np.argsort(GRID)] * X.std(axis=0)
    close(ax.lines[0].get_ydata(), effects[:, np.abs(result.coef * X.std(axis=0)).argmax()])


def test_the_path_shows_effects_and_not_the_rarest_dummy():
    rare = np.arange(60) == Y.argmax()
    frame = pd.DataFrame({"rare": rare, "strong": 1000 * Y + 500 * X[:, 5]})
    result = jaxcv.resample(jaxcv.Lasso(), frame, Y, 4, GRID)
    assert abs(result.coef_path[2, 0]) > abs(result.coef_path[2, 1])
    legend = result.plot_path(Figure().subplots()).get_legend()
    assert legend.get_texts()[0].get_text() == "strong"


def test_the_path_shows_every_class():
    labels = np.array(list("abcdefg"))[Y.argsort().argsort() * 7 // 60]
    result = jaxcv.resample(jaxcv.Logistic(), X, labels, 4, GRID)
    legend = result.plot_path(Figure().subplots()).get_legend()
    assert [text.get_text()[-7:] for text in legend.get_texts()[:7]] == [
        f"class {label}" for label in "abcdefg"
    ]
