"""Find unpenalized columns along which a likelihood rises for ever, and so has no optimum.

Such a direction harms no row's fit and helps some, which makes finding one a linear program (Konis
2007, "Linear programming algorithms for detecting separated data in binary logistic regression").
"""

import numpy as np

_USED = 1e-6  # of the largest entry of a direction; a smaller one is the solver's tolerance


def separating(x: np.ndarray, y: np.ndarray, counts: bool, intercept: bool) -> np.ndarray:
    """The columns of x that a short such direction uses. y holds `counts`, or coded classes."""
    from scipy import optimize, sparse  # slow to import, and needed here alone

    x = x - intercept * np.median(x, axis=0)
    x = np.c_[np.full(len(x), intercept), x / np.where(x.any(axis=0), np.abs(x).max(axis=0), 1)]
    if counts:  # a mean may fall where nothing was counted, and must stay elsewhere
        counted = y[:, 0] > 0
        fixed = x[counted]
        gains = sparse.csr_array(np.vstack([-x, fixed]))
    else:  # each row's own class must lose nothing to any other
        y = np.hstack([1 - y, y]) if y.shape[1] == 1 else y
        y = y[:, y.any(axis=0)]
        row, other = np.nonzero(y == 0)
        contrast = y[row] - np.eye(y.shape[1])[other]
        gains = sparse.hstack([sparse.csr_array(c[:, None] * x[row]) for c in contrast.T])
    both, q = sparse.hstack([gains, -gains]), x.shape[1]  # its positive and negative parts
    length, total = np.tile(np.arange(q) > 0, both.shape[1] // q), both.sum(axis=0).reshape(1, -1)
    found = optimize.linprog(length, -both, np.zeros(both.shape[0]), A_eq=total, b_eq=[1])
    if not found.success:
        return np.empty(0, int)
    size = found.x.reshape(-1, q).max(axis=0)[1:]
    return np.flatnonzero(size > _USED * size.max())
