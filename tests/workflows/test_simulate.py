import jax
import numpy as np
import pytest

import jaxcv
from jaxcv import Bootstrap, KFold, LeaveOneOut, Ridge
from tests.examples import close

N, P = 40, 5


def gaussian(key):
    values = jax.random.normal(key, (N, P + 1))
    return values[:, :P], values.sum(axis=1)


def least_squares_error(n):
    """With an intercept, Gaussian columns and unit noise."""
    return (1 + 1 / n) * (n - 2) / (n - P - 2)


def test_the_known_error_of_least_squares():
    schemes = {"2-fold": KFold(2), "loo": LeaveOneOut(), "apparent": "apparent"}
    result = jaxcv.simulate(Ridge(), gaussian, [0], n_datasets=1500, splits=schemes, n_fresh=200)
    close(result.truth, [least_squares_error(N)], 0.012)
    expected = {
        "2-fold": least_squares_error(N / 2),
        "loo": least_squares_error(N - 1),
        "apparent": 1 - (P + 1) / N,
    }
    for name, error in expected.items():
        close(
            result.bias[name] + result.truth,
            [error],
            atol=3 * result.spread[name][0] / np.sqrt(1500),
        )
    close(result.spread["apparent"], [np.sqrt(2 * (N - P - 1)) / N], 0.05)
    assert "2-fold" in str(result)


@pytest.mark.parametrize("source", ["jax", "numpy from the key", "numpy alone"])
def test_each_data_set_gets_what_resample_gives_it(source):
    drawn, rng = [], np.random.default_rng(0)

    def draw(key):
        if source == "jax":
            return gaussian(key)
        own = (
            rng
            if source == "numpy alone"
            else np.random.default_rng(np.asarray(jax.random.key_data(key)))
        )
        values = own.normal(size=(N, P + 1))
        values[0, 0] *= 1e9 if len(drawn) % 3 else 1  # these cannot go with the others
        drawn.append((values[:, :P], values[:, 1:].sum(axis=1)))
        return drawn[-1]

    schemes = {"cv": KFold(4), "plus": (Bootstrap(6), ".632+")}
    result = jaxcv.simulate(Ridge(), draw, [0.1, 1], n_datasets=5, splits=schemes, n_fresh=N)
    if source == "jax":
        drawn = list(map(gaussian, jax.random.split(jax.random.key(0), (5, 2)).ravel()))
    for d, (own, fresh) in enumerate(zip(drawn[-10::2], drawn[-9::2], strict=True)):
        alone = jaxcv.resample(Ridge(), *own, KFold(4).reseeded(d), [0.1, 1])
        close(result.estimates["cv"][d], alone.mean, 1e-5)
        close(
            result.errors[d],
            [
                np.mean((alone.predict(fresh[0], lam) - np.asarray(fresh[1])) ** 2)
                for lam in (0.1, 1)
            ],
            1e-5,
        )
        close(
            result.estimates["plus"][d],
            jaxcv.resample(Ridge(), *own, Bootstrap(6).reseeded(d), [0.1, 1]).estimate(".632+"),
            1e-5,
        )


def test_an_estimate_that_does_not_apply_is_refused():
    with pytest.raises(ValueError, match="needs bootstrap"):
        jaxcv.simulate(Ridge(), gaussian, [1], n_datasets=5, splits={"cv": (KFold(4), ".632")})
