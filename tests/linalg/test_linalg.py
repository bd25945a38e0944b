"""The building blocks of linear algebra, against NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxcv.linalg import sweeps
from jaxcv.linalg.lanczos import lanczos
from jaxcv.linalg.loops import increasing_root
from jaxcv.linalg.products import row_products, running_sums, solution_on
from jaxcv.linalg.sweeps import swept_rows
from tests.examples import close

pytestmark = pytest.mark.usefixtures("x64")
seeds = st.integers(0, 2**32)
sweep = jax.jit(sweeps.sweep)


@given(seeds, st.integers(0, 75))
def test_a_sweep_is_a_regression_on_the_first_columns(seed, count):
    G = np.corrcoef(np.random.default_rng(seed).normal(size=(75, 90)))
    inverse = np.linalg.inv(G[:count, :count])
    slopes = inverse @ G[:count, count:]
    rest = G[count:, count:] - G[count:, :count] @ slopes
    close(
        sweep(G, count),
        np.block([[2 * np.eye(count) - inverse, slopes], [slopes.T, rest]]),
        atol=1e-10,
    )


def test_rows_can_join_a_sweep_late():
    G = np.corrcoef(np.random.default_rng(0).normal(size=(80, 90)))
    late = swept_rows(G[75:, :75], sweep(G[:75, :75], 40), np.arange(75) < 40)
    close(late, sweep(G, 40)[75:, :75], atol=1e-10)


def test_products_by_panels():
    a = np.random.default_rng(0).normal(size=(401, 600))
    close(row_products(a), a @ a.T, atol=1e-10)


@given(seeds, st.floats(0, 6), st.integers(0, 40))
def test_shifted_systems_are_solved_whatever_the_spectrum(seed, decades, empty):
    rng, lam = np.random.default_rng(seed), np.geomspace(1, 1e-6, 7)
    x = np.linalg.qr(rng.normal(size=(150, 150)))[0] * np.logspace(0, -decades / 2, 150)
    x[rng.choice(150, empty, replace=False)] = 0
    A, b = x @ x.T, x @ rng.normal(size=(150, 1))
    with jax.default_device(jax.devices("cpu")[0]):  # elsewhere, another route takes hard spectra
        solutions, verified = jax.jit(lanczos)(A, b, lam, np.zeros(1), np.finfo(float).eps)
    exact = np.linalg.solve(A + lam[:, None, None] * np.eye(150), b)
    assert verified.all()
    assert (
        np.linalg.norm(x.T @ (solutions - exact), axis=1)
        < 1e-6 * np.linalg.norm(x.T @ exact, axis=1)
    ).all()


def test_an_ill_conditioned_system_is_not_vouched_for():
    x = np.linalg.qr(np.random.default_rng(0).normal(size=(150, 150)))[0] * np.logspace(0, -7, 150)
    lam = np.geomspace(1, 1e-13, 7)
    _, verified = jax.jit(lanczos)(x @ x.T, x[:, :1] + 1, lam, np.zeros(1), np.finfo(float).eps)
    assert not verified[-1]


@pytest.mark.parametrize("root", [-3e200, -1e-9, 0, 2, 7e12])
def test_a_root_is_found_at_any_scale(root):
    found = increasing_root(lambda x: jnp.sinh(jnp.arcsinh(x - root) / 2), jnp.zeros(()))
    close(found, root, 1e-15)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_running_sums(dtype):
    values = np.random.default_rng(0).integers(0, 99, (2, 300)).astype(dtype)
    assert (running_sums(values) == values.cumsum(axis=1)).all()
    assert (running_sums(values, reverse=True) == values[:, ::-1].cumsum(axis=1)[:, ::-1]).all()


def test_a_solve_among_any_number_of_chosen_entries():
    rng, solve = np.random.default_rng(0), jax.jit(solution_on)
    x, shift, right = rng.normal(size=(200, 99)), rng.random(99), rng.normal(size=99)
    for count in 0, 33, 34, 66, 67, 99:
        chosen, expected = rng.permutation(99) < count, np.zeros(99)
        system = x[:, chosen].T @ x[:, chosen] + np.diag(shift[chosen])
        expected[chosen] = np.linalg.solve(system, right[chosen])
        np.testing.assert_allclose(solve(x.T @ x, chosen, shift, right), expected, rtol=1e-9)
