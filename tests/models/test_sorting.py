"""Selecting from short rows, against NumPy."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxcv.models.neighbours import sorting

pytestmark = pytest.mark.usefixtures("x64")
seeds = st.integers(0, 2**32)
sort_by, least = jax.jit(sorting.sort_by), jax.jit(sorting.least, static_argnums=1)


@given(seeds, st.sampled_from([3, 10**6]))
def test_nothing_that_is_left_out_is_under_the_floor(seed, levels):
    values = np.float32(np.random.default_rng(seed).integers(levels, size=(40, 333)) / 7)
    values[:, 5] = np.inf
    for row, columns, floor in zip(values, *map(np.asarray, least(values, 24)), strict=True):
        assert len(set(columns)) == 24
        assert 0.999 * np.sort(row)[23] <= floor <= np.delete(row, columns).min()


@given(seeds)
def test_short_rows_are_sorted_whatever_their_ties(seed):
    keys = 1.0 * np.random.default_rng(seed).integers(9, size=(5, 30))
    ordered, places = sort_by(keys, np.tile(np.arange(30, dtype=np.int32), (5, 1)))
    assert (places == keys.argsort(axis=1, kind="stable")).all()
    assert (ordered == np.sort(keys)).all()
