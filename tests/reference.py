"""Plain refits in NumPy and scikit-learn, which take nothing from jaxcv but a model's options."""

import warnings
from functools import partial

import numpy as np
from scipy import optimize, special
from sklearn.linear_model import enet_path
from sklearn.metrics.pairwise import rbf_kernel

import jaxcv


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
        if excess.max(initial=0) <= 0:
            return coef
        sign[excess.argmax()] = np.sign(gradient[excess.argmax()])
    raise AssertionError("the reference did not converge")


def within(low, high, xx, xy, l1, l2, coef):
    """`polish` under bounds: hold each entry that leaves them, and free any that would gain."""
    coef, held = coef.clip(low, high), (coef <= low) | (coef >= high)
    for _ in range(50 * len(coef) + 50):
        on, goal = ~held, coef.copy()
        rest = xy[on] - xx[np.ix_(on, held)] @ coef[held]
        goal[on] = polish(xx[np.ix_(on, on)], rest, l1[on], l2[on], coef[on])
        if (outside := np.flatnonzero(goal != (edge := goal.clip(low, high)))).size:
            reach = (edge - coef)[outside] / (goal - coef)[outside]
            first = outside[reach.argmin()]
            coef = coef + reach.min() * (goal - coef)
            coef[first], held[first] = edge[first], True
            continue
        coef, slope = goal, xx @ goal - xy + l2 * goal
        up = (-slope - np.where(coef < 0, -l1, l1)) * (coef < high)
        down = (slope - np.where(coef > 0, -l1, l1)) * (coef > low)
        if (gain := np.maximum(up, down) * held).max() <= 1e-13:
            return coef
        held[gain.argmax()] = False
    raise AssertionError("the reference did not converge")


def _limits(bounds, p):
    sides = zip(bounds or (None, None), (-np.inf, np.inf), strict=True)
    return [np.broadcast_to(none if side is None else side, p) for side, none in sides]


def least_norm(Z, coef, gradient, l1, factor, tied=1e-7):
    """The lasso optimum with the least Σ factor·b², by least squares with heavily weighted fits."""
    on = (coef != 0) | (np.abs(gradient) >= l1 * (1 - tied))
    free, signed = on & (l1 == 0), on & (l1 > 0)
    if not coef[signed].any() or np.linalg.matrix_rank(Z[:, on], 1e-9) == on.sum():
        return coef
    inverse = np.linalg.pinv(Z[:, free], 1e-10)
    rest = Z[:, signed] - Z[:, free] @ (inverse @ Z[:, signed])
    scale = np.sign(np.where(coef, coef, gradient))[signed] / np.sqrt(factor[signed])
    system = np.vstack([1e7 * rest * scale, np.eye(signed.sum())])
    wanted = np.append(1e7 * rest @ coef[signed], 0 * scale)
    new = np.zeros_like(coef)
    new[signed] = scale * optimize.nnls(system, wanted, maxiter=100 * len(scale))[0]
    new[free] = inverse @ (Z @ (coef - new))
    return new


def linear_path(
    X, y, w, grid, l1_ratio, standardize=True, intercept=True, penalty_factor=None, bounds=None
):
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
        if bounds is not None:
            limits = (side[used] * scale[used] for side in _limits(bounds, len(used)))
            coef[i, used] = within(*limits, Z.T @ Z, Z.T @ r, l1, l2, 0 * l1)
        elif l1.any():
            own = polish(xx, xy, l1, l2, starts[i])
            coef[i, used] = (
                own if l2.max() > 1e-13 else least_norm(Z, own, xy - xx @ own, l1, factor)
            )
        else:
            stacked = np.vstack([Z, np.diag(np.sqrt(l2))])
            coef[i, used] = np.linalg.lstsq(stacked, np.append(r, 0 * l2), rcond=1e-12)[0]
    coef[:, used] /= scale[used]
    return coef, intercept * (mean_y - coef @ mean_x)


def lasso_by_rows(X, y, rows, lam):
    """Predictions for all of X, by a QR decomposition that keeps the digits that x'x would lose."""
    Z = (X - X[rows].mean(axis=0)) / X[rows].std(axis=0)
    sign = np.sign(linear_path(X, y, 1.0 * rows, [lam], 1)[0][0])
    while True:
        on = np.flatnonzero(sign)
        q, r = np.linalg.qr(Z[rows][:, on])
        shrinkage = np.linalg.solve(r.T, rows.sum() * lam * sign[on])
        coef = np.linalg.solve(r, q.T @ (y[rows] - y[rows].mean()) - shrinkage)
        if (coef * sign[on] > 0).all():
            break
        sign[on[np.argmin(coef * sign[on])]] = 0
    fitted = Z[:, on] @ coef + y[rows].mean()
    gradient = (y - fitted)[rows] @ Z[rows] / rows.sum()
    assert np.abs(gradient).max() <= lam + 1e-14 * np.abs(coef).sum()
    return fitted


def _starts(Z, r, grid, l1_ratio):
    order, root = np.argsort(grid)[::-1], np.sqrt(len(r))
    with warnings.catch_warnings(action="ignore"):
        _, path, _ = enet_path(
            root * Z, root * r, l1_ratio=l1_ratio, alphas=np.array(grid)[order], tol=1e-8
        )
    if l1_ratio == 1:
        path[:, np.count_nonzero(path, axis=0) >= len(r)] = 0  # too many to solve for
    return path.T[np.argsort(order)]


def linear_predictions(model, X, y, w, grid, new):
    """m×L predictions of a jaxcv linear model's objective."""
    options = (model.l1_ratio, model.standardize, model.intercept, model.penalty_factor)
    coef, intercept = linear_path(X, y, w, grid, *options, model.bounds)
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
        # A row joins the shell of the one before, if rounding explains the gap between them.
        order, size = np.argsort(distances), np.linalg.norm(row[columns] / scale[columns])
        nearer, shell = distances[order[:-1]], np.zeros(len(X), int)
        rounding = np.finfo(float).eps * (2000 * nearer + 32 * size * np.sqrt(nearer))
        shell[order[1:]] = np.cumsum(
            np.diff(distances[order]) > np.minimum(rounding, 1e-10 * nearer)
        )
        weight, total = np.bincount(shell, w), np.bincount(shell, w * y)
        taken = np.clip(np.array(grid)[:, None] - (np.cumsum(weight) - weight), 0, weight)
        predictions.append(
            np.where(np.array(grid) <= w.sum() + 1e-9, taken @ (total / weight) / grid, np.nan)
        )
    return np.array(predictions)


def _mean(model, eta):
    if isinstance(model, jaxcv.Logistic):
        return special.expit(eta) if eta.shape[1] == 1 else special.softmax(eta, axis=1)
    return np.exp(eta) if isinstance(model, jaxcv.Tweedie) else eta


def _derivatives(model, eta, Y):
    """Each row's negative gradient, and its K×K Hessian. A `GLM` has the tests' `PseudoHuber`."""
    mean = _mean(model, eta)
    if isinstance(model, jaxcv.Logistic):
        return Y - mean, mean[..., None] * (np.eye(eta.shape[1]) - mean[:, None])
    if isinstance(model, jaxcv.Tweedie):
        share = mean ** (1 - model.power)
        return share * (Y - mean), (share * (mean + (model.power - 1) * (Y - mean)))[..., None]
    root = np.hypot(1, (Y - eta) / model.loss.delta)
    return (Y - eta) / root, root[..., None] ** -3


def glm_predictions(model, X, y, w, grid, new, offset=0.0, new_offset=0.0, link=False):
    """m×L means, or m×L×K for one-hot y, by Newton's method with `polish` for each step."""
    rows, Y = w > 0, y.reshape(len(y), -1)
    X, Y, offset, w = X[rows], Y[rows], (offset + 0 * w)[rows, None], w[rows] / w.sum()
    centre, used = w @ X, np.ptp(X, axis=0) > 0
    scale = np.sqrt(w @ (X - centre) ** 2)[used] if model.standardize else 1
    Z, new = (
        np.column_stack([np.ones(len(v)), (v - model.intercept * centre)[:, used] / scale])[
            :, 1 - model.intercept :
        ]
        for v in (X, new)
    )
    factor = np.ones(len(used)) if model.penalty_factor is None else model.penalty_factor
    K, factor = Y.shape[1], np.append(0, factor[used])[1 - model.intercept :]
    low, high = (
        np.append(none, side[used] * scale)[1 - model.intercept :]
        for none, side in zip((-np.inf, np.inf), _limits(model.bounds, len(used)), strict=True)
    )
    theta, means = np.zeros((K, len(factor))), {}
    for lam in sorted(grid, reverse=True):
        l1, l2 = lam * model.l1_ratio * factor, lam * (1 - model.l1_ratio) * factor
        for _ in range(200):
            residual, covariance = _derivatives(model, Z @ theta.T + offset, Y)
            pull = (w * residual.T) @ Z
            on = ((theta != 0) | (np.abs(pull) > l1) | (l1 == 0)).any(axis=0)  # those that may move
            part, old = Z[:, on], theta[:, on].ravel()
            hessian = np.block(
                [[part.T * (w * covariance[:, a, b]) @ part for b in range(K)] for a in range(K)]
            )
            hessian += 1e-11 * np.eye(len(old))  # a shift of all classes is free
            limits = (np.tile(side[on], K) for side in (low, high))
            move = (
                (partial(within, *limits) if model.bounds else polish)(
                    hessian,
                    hessian @ old + pull[:, on].ravel(),
                    np.tile(l1[on], K),
                    np.tile(l2[on], K),
                    old,
                )
                - old
            ).reshape(K, -1)
            change = part @ move.T
            size = np.abs(change - (K > 1) * change.mean(axis=1, keepdims=True)).max(initial=0)
            theta[:, on] += move / max(1, size / 2)
            if size < 1e-9:
                break
        else:
            raise AssertionError("the reference did not converge")
        if model.l1_ratio == 1 and lam > 0 and not model.bounds:
            shiftless = np.kron(np.eye(K) - (K > 1) / K, np.sqrt(w)[:, None] * Z)
            weights = np.tile(l1, K), np.tile(factor, K)
            theta = least_norm(shiftless, theta.ravel(), pull.ravel(), *weights).reshape(K, -1)
        eta = new @ theta.T + np.reshape(new_offset, (-1, 1))
        means[lam] = eta if link else _mean(model, eta)
    return np.stack([means[lam] for lam in grid], axis=1).reshape(len(new), len(grid), *y.shape[1:])


def kernel_predictions(model, X, y, w, grid, new):
    """For the rbf kernel, by one bordered system for each penalty."""
    X, y, w = X[w > 0], y[w > 0], w[w > 0] / w.sum()
    own, across = (rbf_kernel(rows, X, gamma=model.gamma) for rows in (X, new))
    ones, columns = np.ones((len(w), int(model.intercept))), []
    for lam in grid:
        system = np.block([[own + np.diag(lam / w), ones], [ones.T, 0 * ones.T @ ones]])
        solution = np.linalg.solve(system, np.append(y, 0 * ones[0]))
        columns.append(across @ solution[: len(w)] + solution[len(w) :].sum())
    return np.column_stack(columns)


def preprocessed_predictions(model, X, y, w, grid, new):
    covariance = np.cov(np.column_stack([X, y]).T, aweights=w)
    if isinstance(model.step, jaxcv.PCA):
        scale = np.diag(covariance)[:-1, None] ** (-0.5 * model.step.standardize)
        basis = (
            scale * np.linalg.eigh(covariance[:-1, :-1] * scale * scale.T)[1][:, -model.step.k :]
        )
    else:
        strength = np.abs(covariance[-1, :-1]) / np.sqrt(np.diag(covariance)[:-1])
        basis = np.eye(X.shape[1])[:, np.argsort(strength)[-model.step.k :]]
    return predictions(model.model, X @ basis, y, w, grid, new @ basis)


def grouped_fit(model, X, y, w, lam):
    """Accelerated proximal steps, run until they stall. It gives a function to predict by."""
    w, labels = w / w.sum(), np.asarray(model.column_groups)
    mean = w @ X
    live = np.ptp(X[w > 0], axis=0) > 0
    scale = np.where(live, np.sqrt(w @ (X - mean) ** 2) if model.standardize else 1, np.inf)
    Z = np.column_stack([np.ones(len(X)), (X - mean) / scale])
    factor = np.ones(X.shape[1]) if model.penalty_factor is None else model.penalty_factor
    Y = np.eye(3)[y] if model.classifies and y.max() == 2 else y[:, None]
    link = np.exp if isinstance(model, jaxcv.Poisson) else lambda eta: eta
    if model.classifies:
        link = special.expit if Y.shape[1] == 1 else lambda eta: special.softmax(eta, axis=1)
    step = 1 / np.linalg.norm(np.sqrt(w)[:, None] * Z, 2) ** 2 / (Y.max() if link is np.exp else 1)
    same = np.pad((labels == labels[:, None]) * (factor > 0) * live * 1.0, (1, 0))
    cut = step * lam * np.append(0, factor)[:, None]
    coef = ahead = np.zeros((Z.shape[1], Y.shape[1]))
    for _ in range(100_000):
        new = ahead - step * (w * Z.T) @ (link(Z @ ahead) - Y)
        size = np.sqrt(same @ new**2) + 1e-300
        new *= (1 - cut * model.l1_ratio * same.sum(axis=1)[:, None] ** 0.5 / size).clip(0)
        new /= 1 + cut * (1 - model.l1_ratio)
        if np.abs(new - ahead).max() < 1e-14:
            break
        coef, ahead = new, new + 0.9 * (np.sum((ahead - new) * (new - coef)) < 0) * (new - coef)
    return lambda rows: link(np.column_stack([np.ones(len(rows)), (rows - mean) / scale]) @ new)


def pls_predictions(model, X, y, w, grid, new):
    """Least squares on the first k directions of the Krylov space."""
    w, live = w / w.sum(), np.ptp(X[w > 0], axis=0) > 0
    mean, level = w @ X, w @ y
    scale = np.where(live, np.sqrt(w @ (X - mean) ** 2), np.inf)
    x, target = np.sqrt(w)[:, None] * (X - mean) / scale, np.sqrt(w) * (y - level)
    basis, vector = np.empty((X.shape[1], 0)), x.T @ target
    while basis.shape[1] < max(grid) and np.linalg.norm(vector) > 1e-10:
        basis = np.column_stack([basis, vector / np.linalg.norm(vector)])
        vector = x.T @ (x @ basis[:, -1])
        vector -= basis @ (basis.T @ vector)
    coefs = [basis[:, :k] @ np.linalg.lstsq(x @ basis[:, :k], target)[0] for k in grid]
    return level + (new - mean) / scale @ np.transpose(coefs)


def partial_likelihood(y, eta, w):
    at_risk, events = y[:, :1] <= y[:, 0], w * y[:, 1]
    sums = at_risk @ (w * np.exp(eta))
    return events @ (np.log(np.where(events > 0, sums, 1)) - eta) / events.sum()


def cox_fit(X, y, w, lam, ratio, offset=0, new=None):
    """eta for the rows, from bounded quasi-Newton steps on the positive and negative parts."""
    w, p, at_risk = w / w.sum(), X.shape[1], y[:, :1] <= y[:, 0]
    Z, events = X - w @ X, w * y[:, 1]
    Z = Z / (spread := np.where((spread := np.sqrt(w @ Z**2)) > 1e-9, spread, np.inf))

    def gradient(b):
        risk = w * np.exp(Z @ b + offset)
        hazard = (events / np.where(events > 0, at_risk @ risk, 1)) @ at_risk
        return (risk * hazard - events) @ Z + lam * (1 - ratio) * b

    def objective(parts):
        b = parts[:p] - parts[p:]
        loss = partial_likelihood(y, Z @ b + offset, w) * events.sum()
        penalty = lam * (ratio * parts.sum() + (1 - ratio) * b @ b / 2)
        return loss + penalty, np.r_[gradient(b), -gradient(b)] + lam * ratio

    options = {"ftol": 0, "gtol": 1e-12}
    parts = optimize.minimize(
        objective, np.zeros(2 * p), jac=True, bounds=[(0, None)] * 2 * p, options=options
    ).x
    b = parts[:p] - parts[p:]
    for _ in range(2000):  # proximal gradient steps remove what the line search could not see
        b -= gradient(b) / 10
        b = np.sign(b) * np.maximum(abs(b) - lam * ratio / 10, 0)
    return Z @ b + offset if new is None else (new - w @ X) / spread @ b


def candidate_predictions(model, X, y, w, at, new):
    """At one candidate of a banded ridge or a relaxed lasso."""
    if isinstance(model, jaxcv.BandedRidge):
        factors = [1 / model.weightings[band][at["candidate"]] for band in model.bands]
        return predictions(jaxcv.Ridge(penalty_factor=factors), X, y, w, [at["lam"]], new)
    used = linear_path(X, y, w, [at["lam"]], 1)[0][0] != 0
    coef, intercept = linear_path(X * used, y, w, [0], 0)
    lasso = predictions(model, X, y, w, [at["lam"]], new)
    return lasso + at["relax"] * (new @ coef.T + intercept - lasso)


def predictions(model, *problem):
    *rows, grid, new = problem
    if isinstance(grid[0], dict):
        return np.hstack([candidate_predictions(model, *rows, at, new) for at in grid])
    if model.survival:
        return np.column_stack([cox_fit(*rows, lam, model.l1_ratio, new=new) for lam in grid])
    if getattr(model, "column_groups", None) is not None:
        return np.hstack([grouped_fit(model, *rows, lam)(new) for lam in grid])
    if isinstance(model, jaxcv.PLS):
        return pls_predictions(model, *problem)
    if isinstance(model, jaxcv.KNNRegressor | jaxcv.KNNClassifier):
        return knn_predictions(model, *problem)
    if isinstance(model, jaxcv.Logistic | jaxcv.GLM | jaxcv.Tweedie):
        return glm_predictions(model, *problem)
    if isinstance(model, jaxcv.KernelRidge):
        return kernel_predictions(model, *problem)
    if isinstance(model, jaxcv.Preprocessed):
        return preprocessed_predictions(model, *problem)
    if isinstance(model, jaxcv.OptaxModel):  # the tests' linear one, trained to the optimum
        model = jaxcv.Ridge(standardize=False, intercept=False)
    return linear_predictions(model, *problem)


def losses(model, y, predicted):
    """m×L, by the model's default metric."""
    model, y = getattr(model, "model", model), y[:, None]
    if isinstance(model, jaxcv.Poisson):
        return 2 * (special.xlogy(y, y / predicted) - y + predicted)
    if isinstance(model, jaxcv.Gamma):
        return 2 * (np.log(predicted / y) + y / predicted - 1)
    if isinstance(model, jaxcv.Tweedie):
        a, b = 1 - model.power, 2 - model.power
        return 2 * (y**b / a / b - y * predicted**a / a + predicted**b / b)
    if isinstance(model, jaxcv.GLM):
        return model.loss.delta**2 * (np.hypot(1, (y - predicted) / model.loss.delta) - 1)
    if isinstance(model, jaxcv.Logistic):
        truth = (
            np.sum(y * predicted, axis=2)
            if y.ndim == 3
            else np.where(y > 0, predicted, 1 - predicted)
        )
        return -np.log(np.maximum(truth, 1e-15))
    return (y - predicted) ** 2


def scores(model, X, y, train, test, grid):
    """B×L mean losses."""
    table = np.full((len(train), len(grid)), np.nan)
    for b, (fit, score) in enumerate(zip(train, test, strict=True)):
        if fit.any() and (rows := score > 0).any():
            if model.survival:  # whose metric is not a mean over rows
                if y[rows, 1].any():
                    etas = predictions(model, X, y, fit, grid, X[rows]).T
                    table[b] = [partial_likelihood(y[rows], eta, score[rows]) for eta in etas]
                continue
            if isinstance(model, jaxcv.Logistic) and y.ndim == 1:  # 1 − p would round
                eta = glm_predictions(model, X, y, fit, grid, X[rows], link=True)
                each = np.logaddexp(0, (1 - 2 * y[rows, None]) * eta).clip(max=-np.log(1e-15))
            else:
                each = losses(model, y[rows], predictions(model, X, y, fit, grid, X[rows]))
            table[b] = np.average(each, axis=0, weights=score[rows])
    return table
