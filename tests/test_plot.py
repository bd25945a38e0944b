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
    close(ax.lines[0].get_ydata(), result.coef_path[np.argsort(GRID), np.abs(result.coef).argmax()])
