"""Every method that a model may choose equals plain refits, with no other to answer for it."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

import jax
import numpy as np
import pytest

import jaxcv
from jaxcv import Bootstrap, ElasticNet, KFold, Lasso, LeaveOneOut, Logistic, Poisson, Ridge
from jaxcv.core.data import Shape
from jaxcv.engine.resources import Resources
from jaxcv.linear import routing
from jaxcv.programs import cache, program
from tests import reference
from tests.examples import close, outcome_for, regression

SMALL_JOBS_TOO = {"LANCZOS_WORK": 0, "PROXIMAL_WORK": 0, "SHARED_WORK": 0}


class Case(NamedTuple):
    model: jaxcv.Model
    n: int
    p: int
    scheme: Any = KFold(3)
    T: int = 1
    L: int = 6
    streamed: bool = False
    copies: bool = False

    @property
    def grid(self):
        return np.geomspace(0.5, 0.05, self.L)

    def data(self):
        X, y = regression(self.n, self.p)
        if self.copies:
            X[:, -2:] = X[:, :2]
        return X, y

    def methods(self, platform):
        return self.model.methods(self.shape(platform))

    def shape(self, platform):
        layout, grid = self.scheme.weights(self.n).layout, {"lam": self.grid}
        sizes, X = (self.n, self.p, self.T, self.L), self.data()[0]
        return Shape(*sizes, layout, True, grid, platform, self.streamed, X)


def with_a_free_column(kind, p, **options):
    return kind(penalty_factor=np.arange(p) > 0, **options)


CASES = [
    Case(Ridge(), 60, 6),
    Case(Ridge(), 120, 60, KFold(3, repeats=2)),
    Case(Ridge(), 120, 60, Bootstrap(4)),
    Case(Ridge(), 300, 6, Bootstrap(25), L=40),
    Case(Ridge(), 60, 6, T=4),
    Case(Ridge(), 20, 50, T=4),
    Case(Ridge(), 20, 50),
    Case(Ridge(), 100, 150),
    Case(Ridge(), 200, 210),
    Case(Ridge(standardize=False), 30, 6, LeaveOneOut()),
    Case(Ridge(standardize=False), 20, 50, LeaveOneOut()),
    Case(Ridge(standardize=False), 100, 150),
    Case(Ridge(standardize=False), 100, 150, Bootstrap(4)),
    Case(with_a_free_column(Ridge, 150), 100, 150),
    Case(Lasso(), 60, 6, copies=True),
    Case(Lasso(), 20, 300),
    Case(ElasticNet(), 60, 6),
    Case(ElasticNet(), 120, 60),
    Case(ElasticNet(0.95), 20, 300),
    Case(ElasticNet(solver="exact"), 20, 300),
    Case(ElasticNet(solver="optax"), 60, 6),
    *(Case(kind(), 40_000, 20, streamed=True) for kind in (Ridge, Lasso, ElasticNet)),
    Case(Logistic(), 60, 6),
    Case(Logistic(), 24, 100),
    Case(Logistic(0.5, solver="optax"), 60, 6),
    Case(Logistic(1), 24, 200),
    Case(Logistic(1), 24, 200, copies=True),
    Case(Logistic(1), 60, 6, copies=True),
    Case(Logistic(1, solver="optax"), 60, 6, copies=True),
    Case(Poisson(1, solver="exact"), 60, 6),
    Case(Poisson(1), 200, 110),
    Case(jaxcv.KernelRidge(), 100, 4),
    Case(jaxcv.KernelRidge(), 30, 4, LeaveOneOut()),
    Case(jaxcv.KernelRidge(), 100, 4, Bootstrap(4)),
]


def form(part):
    """What tells a method's code from another's: its classes, functions and flags, but no sizes."""
    if isinstance(part, type) or hasattr(part, "__name__"):
        return part.__name__
    if isinstance(part, partial):
        return form((part.func, *part.args))
    if isinstance(part, jaxcv.Model) or part is None:
        return ""
    if dataclasses.is_dataclass(part):
        inner = form(tuple(getattr(part, field.name) for field in dataclasses.fields(part)))
        return type(part).__name__ + f"({inner})" * bool(inner)
    if isinstance(part, str):
        return part
    if isinstance(part, tuple):
        return ",".join(dict.fromkeys(filter(None, map(form, part))))
    return str(part)[0] if isinstance(part, bool) else "n" * (isinstance(part, int) and part > 0)


@patch.multiple(routing, **SMALL_JOBS_TOO)
def routes():
    """Each form once, in the first case that leads to it."""
    found = {}
    for platform in ("cpu", "gpu"):
        for case in CASES:
            for place, method in enumerate(case.methods(platform)):
                name = form(method) + "-streamed" * case.streamed
                found.setdefault(name, (case, platform, place))
    return found


ROUTES = routes()


@pytest.fixture
def alone(monkeypatch):
    def check(case, platform, place):
        model, (X, y) = case.model, case.data()
        y, usual, ran = outcome_for(model, y), type(model).methods, []
        targets = y if case.T == 1 else y[:, None] + X[:, :1] * np.arange(case.T)[::-1]

        def only_one(self, shape):
            ran.append(usual(self, shape)[place])
            return ran[-1:]

        for name, value in SMALL_JOBS_TOO.items():
            monkeypatch.setattr(routing, name, value)
        monkeypatch.setattr(type(model), "padded_axes", lambda model, shape: ())
        wanted = form(case.methods(platform)[place])
        monkeypatch.setattr(Resources, "platform", platform)
        monkeypatch.setattr(type(model), "methods", only_one)
        memory = "6MB" if case.streamed else None
        result = jaxcv.resample(model, X, targets, case.scheme, case.grid, memory=memory)
        assert set(map(form, ran)) == {wanted}
        assert result.converged.all()
        assert result.methods == {ran[-1].name: len(result.scores)}
        train, test = (
            np.vstack([v, np.ones(case.n)]) for v in result.splits.matrices(np.array([0, 2]))
        )
        scores = np.concatenate([result.scores[[0, 2]], result.apparent[None]])
        expected = reference.scores(model, X, y, train, test, case.grid)
        close(scores.reshape(3, case.L, -1)[..., -1], expected)

    return check


@pytest.mark.parametrize("route", ROUTES)
def test_a_route_alone(route, alone):
    alone(*ROUTES[route])


@patch.multiple(routing, **SMALL_JOBS_TOO)
def test_every_named_route_is_among_those():
    table = routing.routes(routing.Task.of(Ridge(), CASES[0].shape("cpu")))
    tested = {method.name for case in CASES for method in case.methods("cpu")}
    tested.add("truncated-newton")  # which is alone in `test_sparse`
    assert sorted(name for name, _, _ in table) == sorted(tested)
    assert len(table) <= 12


BOUNDED = [
    Case(Lasso(bounds=(0, 0.3)), 120, 60),
    Case(ElasticNet(bounds=(-0.05, 0.1)), 20, 300),
    Case(Logistic(0.5, bounds=(-0.1, 0.2)), 60, 6),
]


@pytest.mark.parametrize(
    ("case", "place"),
    [(0, 0), (0, 1), (1, 0), (1, -1), (2, 0), (2, 1)],
)
def test_a_route_alone_under_bounds(case, place, alone):
    alone(BOUNDED[case], "cpu", place)


@pytest.mark.parametrize(
    ("ratio", "n", "p", "rarest", "first"),
    [
        (1, 3000, 200, 100, "shared-hessian"),
        (1, 3000, 200, 3, "damped-newton"),
        (0, 3000, 200, 3, "damped-newton"),
        (1, 1000, 200, 100, "damped-newton"),
        (0, 1000, 200, 100, "shared-hessian"),
        (0, 3000, 600, 3, "shared-hessian"),
    ],
)
def test_dummies_that_may_separate_the_classes_start_with_damped_steps(ratio, n, p, rarest, first):
    shape = Case(Logistic(ratio), n, p).shape("cpu")
    shape.X[:, 0], shape.X[:, 1] = np.arange(n) < rarest, 0
    assert Logistic(ratio).methods(shape)[0].name == first


@pytest.fixture
def optimized(monkeypatch):
    """As users' larger jobs are compiled."""
    monkeypatch.setattr(program, "_HASTY", {})
    cache.forget()
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)
    cache.forget()


@pytest.mark.usefixtures("optimized")
@pytest.mark.parametrize(
    "case",
    [
        Case(Ridge(), 120, 60, Bootstrap(25)),
        Case(Lasso(), 60, 6),
        Case(Lasso(), 20, 300),
        Case(ElasticNet(), 120, 60),
        Case(Logistic(1), 60, 6),
        Case(jaxcv.KernelRidge(), 100, 4),
    ],
    ids=lambda case: f"{type(case.model).__name__}-{case.p}",
)
def test_a_first_route_with_optimizations_on(case, alone):
    alone(case, "cpu", 0)
