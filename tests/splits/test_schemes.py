"""Strata, groups and time order."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import TimeSeriesSplit

import jaxcv
from jaxcv import (
    BlockBootstrap,
    Bootstrap,
    Holdout,
    KFold,
    LeaveOneOut,
    MonteCarlo,
    Splits,
    TimeSeries,
)
from tests.examples import close

seeds = st.integers(0, 2**32)


@pytest.mark.parametrize(
    ("size", "count"), [(0.2, 20), (0.07, 7), (0.001, 1), (0.255, 26), (1, 1), (30, 30)]
)
def test_a_test_size_is_a_share_or_a_count(size, count):
    splits = MonteCarlo(5, size).weights(100)
    assert (splits.test.sum(axis=1) == count).all()
    assert (splits.train + splits.test == 1).all()
    assert np.array_equal(Holdout(size).weights(100).test, splits.test[:1])


@pytest.mark.parametrize("stratify", [False, True])
def test_every_row_is_held_out_equally_often(stratify):
    splits = MonteCarlo(3000, 0.3, stratify=stratify).weights(20, np.arange(20) < 3)
    close(splits.test.mean(axis=0), np.full(20, 0.3), atol=0.03)


@given(
    st.integers(1, 4), st.sampled_from([None, 1, 5]), st.integers(0, 3), st.sampled_from([None, 4])
)
def test_time_series_are_scikit_learns(count, size, gap, window):
    plain = TimeSeriesSplit(count + 1, test_size=size, gap=gap, max_train_size=window)
    assert TimeSeries(count + 1, size, gap, window).weights(37) == Splits.from_indices(
        plain.split(range(37)), 37
    )


def test_the_block_bootstrap_draws_runs():
    splits = BlockBootstrap(1500, 5).weights(23)
    assert (splits.train.sum(axis=1) == 23).all()
    assert splits.is_bootstrap
    close(splits.train.mean(axis=0), np.ones(23), atol=0.08)
    drawn = splits.train > 0
    assert (drawn & ~np.roll(drawn, 1, axis=1)).sum(axis=1).max() <= 5  # separate runs


@given(seeds)
def test_strata_keep_each_class_share(seed):
    y = np.random.default_rng(seed).permutation(np.repeat(["a", "b", "c"], [50, 13, 7]))
    members = y[:, None] == np.unique(y)
    for scheme, share in [
        (KFold(5, 2, seed=seed), 0.2),
        (KFold(5, shuffle=False), 0.2),
        (MonteCarlo(4, 0.3, seed), 0.3),
    ]:
        counts = scheme.stratified().weights(70, y).test @ members
        assert (np.abs(counts - share * members.sum(axis=0)) < 1).all()
    assert (Bootstrap(4, seed, stratify=True).weights(70, y).train @ members == [50, 13, 7]).all()


def test_a_numeric_outcome_is_stratified_by_quantiles():
    y = np.random.default_rng(0).lognormal(size=100)
    fifth = y.argsort().argsort()[:, None] // 20 == np.arange(5)
    assert (KFold(4, stratify=True).weights(100, y).test @ fifth == 5).all()


def test_classifiers_are_stratified_unless_told_otherwise():
    X, y = np.arange(40.0)[:, None], np.arange(40) < 8
    assert jaxcv.resample(jaxcv.KNNClassifier(), X, y, 4, [1]).splits == KFold(
        4, stratify=True
    ).weights(40, y)
    assert jaxcv.resample(
        jaxcv.KNNClassifier(), X, y, KFold(4, stratify=False), [1]
    ).splits == KFold(4).weights(40)


@pytest.mark.parametrize(
    "scheme",
    [
        LeaveOneOut(),
        MonteCarlo(4),
        Holdout(),
        Bootstrap(6),
        BlockBootstrap(6, 2),
        TimeSeries(3, gap=1),
    ],
    ids=repr,
)
def test_groups_are_dealt_out_as_single_rows_would_be(scheme):
    sizes, y = [3, 1, 4, 1, 5, 2, 2, 6, 1, 3], np.arange(10) % 2
    grouped = scheme.weights(28, y.repeat(sizes), np.repeat(list("qwertyuiop"), sizes))
    single = scheme.weights(10, y)
    assert grouped == Splits(single.train.repeat(sizes, axis=1), single.test.repeat(sizes, axis=1))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: TimeSeries(2).weights(6, groups=[0, 1, 2, 0, 1, 2]),
            "group of row 3 also appears earlier",
        ),
        (lambda: BlockBootstrap(2, 1).weights(4, groups=[0, 1, 0, 1]), "follows row order"),
        (lambda: KFold(3).weights(4, groups=[0, 0, 1, 1]), "at least 3 groups, but the data has 2"),
        (lambda: TimeSeries(3, test_size=2, gap=2).weights(8), "at least 9 rows"),
        (lambda: BlockBootstrap(2, 8).weights(8), "at least 9 rows"),
        (lambda: Holdout(0.99).weights(8), "at least 9 rows"),
        (lambda: Holdout(1.0), "test_size must be a share"),
        (lambda: KFold(2, stratify=True).weights(8), "needs y"),
        (lambda: KFold(2, stratify=True).weights(8, np.ones((8, 2))), "one column"),
    ],
)
def test_what_has_no_meaning_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
