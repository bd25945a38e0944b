"""Gamma, Tweedie and a user's own loss."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn import linear_model, metrics

import jaxcv
from tests import reference
from tests.examples import PseudoHuber, close, outcome_for, real, regression

X, Y = regression(48, 4)
GRID = np.array([1, 0.2, 0.04])
FOLDS = jaxcv.KFold(4).weights(48)


@pytest.mark.parametrize("model", [jaxcv.Gamma, jaxcv.Tweedie])
def test_curves_and_coefficients_are_those_of_scikit_learn(model):
    table, model = real("concrete.csv"), model(standardize=False)
    X, y = table.iloc[:, :-1].to_numpy() / 50, table.iloc[:, -1].to_numpy()
    y = y if model.power == 2 else y * (y > 15)
    w = np.random.default_rng(0).uniform(0.2, 3, len(y))
    result = jaxcv.resample(model, X, y, 3, GRID, sample_weight=w)

    def refit(lam, w):
        options = {"link": "log", "solver": "newton-cholesky", "tol": 1e-12}
        return linear_model.TweedieRegressor(power=model.power, alpha=lam, **options).fit(X, y, w)

    def deviance(lam, train):
        predicted, held = refit(lam, w * train).predict(X), w * (train == 0)
        return metrics.mean_tweedie_deviance(y, predicted, sample_weight=held, power=model.power)

    close(result.scores, [[deviance(lam, train) for lam in GRID] for train in result.splits.train])
    close(result.coef, refit(result.best, w).coef_)


class Counts(jaxcv.Loss):
    def value(self, eta, y):
        return jnp.exp(eta) - y * eta

    def mean(self, eta):
        return jnp.exp(eta)


def test_a_loss_with_a_mean_and_an_offset_equals_the_built_in_family():
    y, offset = outcome_for(jaxcv.Poisson(), Y), np.linspace(-1, 1, 48)
    own, built_in = (
        jaxcv.resample(model, X, y, 4, offset=offset, metric=metric)
        for model, metric in [
            (jaxcv.GLM(Counts(), 1), ["deviance", "loss"]),
            (jaxcv.Poisson(1), "deviance"),
        ]
    )
    close(own.grid, built_in.grid)
    close(own.scores, built_in.scores)
    close(own.predict(X, offset=offset), built_in.predict(X, offset=offset))
    close(np.diff(own["loss"].mean), np.diff(built_in.mean) / 2, atol=1e-9)


class Saturating(PseudoHuber):
    def mean(self, eta):
        return jax.nn.sigmoid(30 * eta)


def test_a_mean_that_rounds_to_a_constant_does_not_change_the_curve():
    result = jaxcv.resample(jaxcv.GLM(Saturating()), X, Y, FOLDS, GRID)
    expected = reference.scores(jaxcv.GLM(PseudoHuber()), X, Y, FOLDS.train, FOLDS.test, GRID)
    assert (result.predict(X) == 1).any()
    close(result.scores, expected)


@pytest.mark.parametrize("unit", [1e-6, 1e7])
def test_a_loss_is_fitted_as_well_in_any_units(unit):
    model = jaxcv.GLM(PseudoHuber(2 * unit))
    result = jaxcv.resample(model, X, unit * (Y + 100), FOLDS, GRID)
    expected = reference.scores(jaxcv.GLM(PseudoHuber()), X, Y, FOLDS.train, FOLDS.test, GRID)
    close(result.scores, unit**2 * expected)


class Huber(jaxcv.Loss):
    def value(self, eta, y):
        return jnp.where(abs(eta - y) < 1, (eta - y) ** 2 / 2, abs(eta - y) - 0.5)


@pytest.mark.parametrize(
    ("loss", "slope"),
    [(Huber(), lambda r: r.clip(-1, 1)), (PseudoHuber(1.0), lambda r: r / np.hypot(1, r))],
    ids=["straight tails", "a square that overflows"],
)
def test_a_loss_that_is_nearly_straight_at_the_scale_of_y_meets_its_conditions(loss, slope):
    X, y = regression(30, 40)
    model = jaxcv.GLM(loss, 1, standardize=False, solver="exact")
    result = jaxcv.resample(model, X, 100 * y, 3, [0.05])
    assert result.converged.all()
    gradient, used = slope(100 * y - result.predict(X)) @ X / 30, result.coef != 0
    close(gradient[used], 0.05 * np.sign(result.coef[used]), 1e-5)
    assert np.abs(gradient[~used]).max() < 0.05


def loss(value, **methods):
    return type("Mine", (jaxcv.Loss,), {"value": lambda _, eta, y: value(eta - y), **methods})()


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (loss(lambda r: np.square(r)), "Mine.value could not be traced"),
        (loss(lambda r: jnp.sum(r**2)), "one number for each row"),
        (loss(lambda r: jnp.log1p(r**2)), "is not convex"),
        (loss(lambda r: r**2 - jnp.log(r)), "overflows or is NaN"),
        (loss(lambda r: r**2, gradient=lambda _, eta, y: eta - y), "not match `gradient`"),
        (loss(lambda r: r**2, mean=lambda _, eta: -eta), "mean must increase"),
        (PseudoHuber, "must be an instance"),
        (PseudoHuber([1]), "options must be numbers"),
    ],
)
def test_a_bad_loss_is_refused(bad, message):
    with pytest.raises(ValueError, match=message):
        jaxcv.resample(jaxcv.GLM(bad), X, Y, 4, GRID)


def test_a_loss_declares_its_options():
    with pytest.raises(TypeError, match="may not define __init__"):
        loss(jax.nn.softplus, __init__=lambda self: None)


def test_outcomes_and_powers_outside_the_family_are_refused():
    with pytest.raises(ValueError, match=r"row 0.*Gamma needs outcomes above 0"):
        jaxcv.resample(jaxcv.Gamma(), X, np.arange(48.0))
    with pytest.raises(ValueError, match="power must be a number from 1 to 2"):
        jaxcv.Tweedie(power=3)
    with pytest.raises(ValueError, match=r"Did you mean power=1\.5"):
        jaxcv.Tweedie(1.5)


class CountsOnALinkScale(Counts):
    on_link_scale = True


def test_a_loss_may_say_that_it_is_on_a_link_scale():
    y = outcome_for(jaxcv.Poisson(), Y)
    own = jaxcv.resample(jaxcv.GLM(CountsOnALinkScale()), X, y, FOLDS, GRID, metric="mse")
    close(own.scores, jaxcv.resample(jaxcv.Poisson(), X, y, FOLDS, GRID, metric="mse").scores)
