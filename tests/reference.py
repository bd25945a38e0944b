"""Plain refits in NumPy and scikit-learn, which share no code with jaxcv."""

import warnings

import numpy as np
from sklearn.linear_model import enet_path


def polish(xx, xy, l1, l2, coef):
    """Solve exactly on the signs of a nearby solution, changing them until they are optimal."""
    sign = np.sign(coef)
    for _ in range(50 * len(coef) + 50):
        on = (sign != 0) | (l1 == 0)
        goal, block = np.zeros_like(coef), xx[np.ix_(on, on)]
        # The tiny term lets one column too many enter, and push another out.
        system = block + np.diag(l2[on] + 1e-14 * np.diag(block))
        goal[on] = coef[on] + np.linalg.solve(system, (xy - xx @ coef - l2 * coef - l1 * sign)[on])
        flipped = np.flatnonzero((goal * sign < 0) & (l1 > 0))
        if flipped.size:
            reach = coef[flipped] / (coef - goal)[flipped]
            coef = coef + reach.min() * (goal - coef)
            coef[flipped[reach.argmin()]] = sign[flipped[reach.argmin()]] = 0
            continue
        coef, gradient = goal, xy - xx[:, on] @ goal[on]
        excess = np.where(on, 0, np.abs(gradient) - l1 * (1 + 1e-10))
        if excess.max() <= 0:
            return coef
        sign[excess.argmax()] = np.sign(gradient[excess.argmax()])
    raise AssertionError("the reference did not converge")


def linear_path(X, y, w, grid, l1_ratio, standardize=True, intercept=True, penalty_factor=None):
    """L×p coefficients and L intercepts for one target."""
    X, y, w = X[w > 0].astype(float), y[w > 0].astype(float), w[w > 0] / w.sum()
    mean_x, mean_y = w @ X, w @ y
    scale = np.sqrt(w @ (X - mean_x) ** 2) if standardize else np.ones(X.shape[1])
    used = np.ptp(X, axis=0) > 0 if standardize or intercept else X.any(axis=0)
    factor = (np.ones(X.shape[1]) if penalty_factor is None else np.asarray(penalty_factor))[used]
    Z = np.sqrt(w)[:, None] * (X - intercept * mean_x)[:, used] / scale[used]
    r = np.sqrt(w) * (y - intercept * mean_y)

    coef = np.zeros((len(grid), X.shape[1]))
    if l1_ratio and used.any():
        xx, xy = Z.T @ Z, Z.T @ r
        starts = _starts(Z, r, grid, l1_ratio) if penalty_factor is None else 0 * coef[:, used]
    for i, lam in enumerate(grid if used.any() else []):
        l1, l2 = lam * l1_ratio * factor, lam * (1 - l1_ratio) * factor
        if l1.any():
            coef[i, used] = polish(xx, xy, l1, l2, starts[i])
        else:
            stacked = np.vstack([Z, np.diag(np.sqrt(l2))])
            coef[i, used] = np.linalg.lstsq(stacked, np.append(r, 0 * l2), rcond=1e-12)[0]
    coef[:, used] /= scale[used]
    return coef, intercept * (mean_y - coef @ mean_x)


def _starts(Z, r, grid, l1_ratio):
    order, root = np.argsort(grid)[::-1], np.sqrt(len(r))
    with warnings.catch_warnings(action="ignore"):
        _, path, _ = enet_path(
            root * Z, root * r, l1_ratio=l1_ratio, alphas=np.array(grid)[order], tol=1e-8
        )
    path[:, np.count_nonzero(path, axis=0) >= len(r)] = 0  # too many to solve for
    return path.T[np.argsort(order)]


def linear_predictions(model, X, y, w, grid, new):
    """m×L predictions of a jaxcv linear model's objective."""
    options = (model.l1_ratio, model.standardize, model.intercept, model.penalty_factor)
    coef, intercept = linear_path(X, y, w, grid, *options)
    return new @ coef.T + intercept


def knn_predictions(model, X, y, w, grid, new):
    """m×L means over the nearest k units of weight, filling one distance at a time."""
    X, y, w, columns = X[w > 0], y[w > 0], w[w > 0], slice(None)
    scale = np.ones(X.shape[1])
    if model.standardize:
        columns, scale = (
            np.ptp(X, axis=0) > 0,
            np.sqrt(np.diag(np.atleast_2d(np.cov(X.T, aweights=w, ddof=0)))),
        )
    predictions = []
    for row in new:
        distances = np.sum(((X - row)[:, columns] / scale[columns]) ** 2, axis=1)
        _, shell = np.unique(np.round(np.log(distances + 1e-300), 10), return_inverse=True)
        weight, total = np.bincount(shell, w), np.bincount(shell, w * y)
        taken = np.clip(np.array(grid)[:, None] - (np.cumsum(weight) - weight), 0, weight)
        predictions.append(
            np.where(np.array(grid) <= w.sum() + 1e-9, taken @ (total / weight) / grid, np.nan)
        )
    return np.array(predictions)


def predictions(model, *problem):
    return (knn_predictions if "KNN" in type(model).__name__ else linear_predictions)(
        model, *problem
    )


def scores(model, X, y, train, test, grid):
    """B×L mean squared errors."""
    table = np.full((len(train), len(grid)), np.nan)
    for b, (fit, score) in enumerate(zip(train, test, strict=True)):
        if fit.any() and (rows := score > 0).any():
            residual = predictions(model, X, y, fit, grid, X[rows]) - y[rows, None]
            table[b] = np.average(residual**2, axis=0, weights=score[rows])
    return table
