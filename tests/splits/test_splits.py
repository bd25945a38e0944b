import pickle
import tracemalloc

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import model_selection

import jaxcv
from jaxcv import Bootstrap, KFold, LeaveOneOut, Splits
from tests.examples import close, regression


@given(st.integers(2, 12), st.integers(0, 40), st.integers(1, 3), st.integers(0, 2**32))
def test_each_repeat_deals_every_row_into_even_folds(k, extra, repeats, seed):
    splits = KFold(k, repeats, seed=seed).weights(k + extra)
    assert (splits.train + splits.test == 1).all()
    assert (splits.test.reshape(repeats, k, -1).sum(axis=1) == 1).all()
    assert np.ptp(splits.test.sum(axis=1)) <= 1
    assert splits.passes == repeats


def test_unshuffled_folds_are_scikit_learns():
    assert KFold(4, shuffle=False).weights(18) == Splits.from_indices(
        model_selection.KFold(4).split(range(18)), 18
    )


def test_the_bootstrap_draws_n_rows_evenly_and_scores_the_rest():
    splits = Bootstrap(2000).weights(50)
    assert (splits.train.sum(axis=1) == 50).all()
    assert (splits.test == (splits.train == 0)).all()
    close(splits.train.mean(axis=0), np.ones(50), atol=0.08)
    close(splits.test.mean(), (1 - 1 / 50) ** 50, atol=0.003)
    assert splits.passes is None


def test_a_seed_fixes_the_splits_for_good():
    assert KFold(3).weights(9).test.argmax(axis=0).tolist() == [1, 0, 0, 0, 2, 2, 1, 2, 1]
    assert Bootstrap(2, seed=1).weights(6).train.tolist() == [
        [1, 1, 1, 1, 0, 2],
        [1, 0, 1, 2, 2, 0],
    ]
    assert KFold(3, seed=1).weights(30) != KFold(3).weights(30)


def test_a_resample_does_not_depend_on_which_others_are_made_with_it():
    splits, index = Bootstrap(9).weights(20), np.array([7, 2, 2, 8])
    assert (splits.matrices(index)[0] == splits.train[index]).all()


def test_leave_one_out_is_stored_compactly():
    tracemalloc.start()
    splits = LeaveOneOut().weights(100_000)
    leaves = jax.tree.leaves(splits)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert sum(leaf.size for leaf in leaves) == 100_000
    assert peak < 100_000**2 / 100


@pytest.mark.parametrize("kind", ["complement", "weighted", "overlapping"])
def test_splits_keep_their_own_copy_of_any_weights(kind):
    test = np.array([[1.0, 0, 0, 1], [0, 1, 0, 0]])
    train = {"complement": 1 - test, "weighted": 2.5 * (1 - test), "overlapping": test + 1}[kind]
    splits, given_weights = Splits(train, test), (train.copy(), test.copy())
    train[:], test[:] = 9, 9
    for copy in (splits, pickle.loads(pickle.dumps(splits)), jax.jit(lambda s: s)(splits)):
        assert np.array_equal((copy.train, copy.test), given_weights)


def test_facts_are_found_whoever_made_the_splits():
    made = KFold(5, repeats=2).weights(23)
    for splits in (Splits(made.train, made.test), Splits(2 * made.train, 3 * made.test)):
        assert splits.passes == 2
    assert Splits(made.train[:5], made.test[:5]).layout.partition
    assert not Splits(made.train[1:6], made.test[1:6]).layout.partition


def test_fold_labels_may_be_text():
    assert Splits.from_labels(["b", "a", "b", "c"]).test.argmax(axis=0).tolist() == [1, 0, 1, 2]


def test_every_form_of_splits_gives_the_same_result():
    X, y = regression(60, 6)
    splits = KFold(4).weights(60)
    pairs = [
        tuple(map(np.flatnonzero, pair)) for pair in zip(splits.train, splits.test, strict=True)
    ]
    expected = jaxcv.resample(jaxcv.Ridge(), X, y, KFold(4))
    for form in (
        4,
        splits,
        pairs,
        iter(pairs),
        model_selection.PredefinedSplit(splits.test.argmax(axis=0)),
    ):
        result = jaxcv.resample(jaxcv.Ridge(), X, y, form)
        assert result.splits == splits
        close(result.se, expected.se, 1e-12)
