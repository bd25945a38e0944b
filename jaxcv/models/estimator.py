"""Any scikit-learn estimator as a model. Its fits run through joblib, outside JAX.

The job's X holds row numbers, and the estimator gets those rows of the user's own X.
"""

import itertools
from collections.abc import Callable, Generator, Iterable
from typing import Any, ClassVar, Self

import joblib
import numpy as np

from jaxcv.core import Data, Grid, Model, Parameter, Predictor, candidates, static
from jaxcv.core.checks import count_rows
from jaxcv.core.model import HostFits

_MOST_REPEATS = 100  # of the average row, where weights can only be given by repeating rows
NOT_KEPT = (
    "A file cannot hold a fitted estimator. Fit yours again, with the values that were chosen."
)
NO_GRID = "candidate"  # the lone parameter of an estimator that is not tuned


def is_estimator(model: Any) -> bool:
    return hasattr(model, "get_params") and hasattr(model, "fit") and not isinstance(model, type)


class Estimator(Model):
    """Workflows put the user's estimator in this."""

    hosted: ClassVar[bool] = True
    first_parameter = property(lambda self: None)

    estimator: Any = static()
    X: Any = static(default=None)
    weight: Any = static(default=None)  # in the user's units, on which an estimator may depend
    classes: Any = static(default=None)

    @staticmethod
    def of(estimator: Any) -> "Estimator":
        from sklearn.base import clone
        from sklearn.utils import get_tags

        if not hasattr(estimator, "predict"):
            raise ValueError(f"model must have a predict method, which {estimator!r} lacks.")
        if get_tags(estimator).input_tags.pairwise:
            raise ValueError("The estimator takes a precomputed X. Give it the kernel or distance.")
        return Estimator(clone(estimator))

    @property
    def classifies(self) -> bool:  # type: ignore[override]
        from sklearn.base import is_classifier

        return is_classifier(self.estimator)

    @property
    def gives_probabilities(self) -> bool:  # type: ignore[override]
        return not self.classifies or hasattr(self.estimator, "predict_proba")

    @property
    def metric(self) -> str:
        return ("log_loss" if self.gives_probabilities else "error") if self.classifies else "mse"

    @property
    def parameters(self) -> tuple[str, ...]:
        return NO_GRID, *self.estimator.get_params()

    def parameter(self, name: str) -> Parameter:
        return Parameter(name, ordered=False, as_given=True)

    def default_values(self, given: Iterable[str]) -> Grid:
        return {} if given else {NO_GRID: [0]}

    def default_value(self, name: str) -> Any:
        return candidates.UNSET

    def describe(self, grid: Grid) -> str:
        last = getattr(self.estimator, "steps", None)
        return type(self.estimator).__name__ + (f" of {type(last[-1][1]).__name__}" if last else "")

    def complexity(self, grid: Grid) -> list[np.ndarray]:
        """Nothing is known of it, so a tie goes to the first, and `one_se` is `best`."""
        return [np.zeros(size := candidates.size(grid)), np.arange(size)]

    def with_rows(self, X: Any, weight: np.ndarray, classes: Any) -> Self:
        return self.replace(X=X, weight=weight, classes=classes)

    def fit_on_host(
        self, data: Data, tasks: Callable[[], Iterable[Any]], wanted: list[str], keep: bool
    ) -> Generator[HostFits]:
        from sklearn.utils.parallel import Parallel, delayed

        numbers, fit, K = data.X[:, 0].astype(int), _worker(), data.y.shape[1]
        y = data.y[:, 0] if K == 1 else data.y
        if self.classes is not None:
            y = self.classes[y.astype(int) if K == 1 else y.argmax(axis=1)]
        methods = [self.method_for(kind) for kind in wanted]

        def calls() -> Generator[Any]:
            for train, test, grid in tasks():  # which joblib reads in a thread of its own
                rows, options = self._weighted(train, self.weight[numbers])
                given = self.X, numbers[rows], y[rows], options, numbers[test > 0], methods, keep
                for values in candidates.listed(grid):
                    values.pop(NO_GRID, None)
                    yield delayed(fit)(self.estimator, values, *given)

        streams = joblib.parallel.get_active_backend()[0].supports_return_generator
        found = iter(Parallel(return_as="generator" if streams else "list")(calls()))
        for train, test, grid in tasks():
            fits, outputs, messages = zip(
                *itertools.islice(found, candidates.size(grid)), strict=True
            )
            predicted = np.full((len(methods), np.count_nonzero(test), len(fits), K), np.nan)
            for position, own in enumerate(outputs):
                for i, values in enumerate(own[1:]):
                    predicted[i, :, position] = self.coded(methods[i], values, own[0], K)
            trained = bool((train * data.weight).any())
            predictor = _Fitted(self, np.fromiter(fits, object), np.arange(len(fits))[:, None])
            yield HostFits([*predicted], np.array(messages), predictor if keep else None, trained)
        next(found, None)  # so that joblib sees the end

    def method_for(self, kind: str) -> str:
        """The estimator's method that gives "outputs" or "labels"."""
        choices = ["predict_proba", "decision_function"] * (self.classifies and kind == "outputs")
        choices = choices[: 1 if self.classes is not None and len(self.classes) > 2 else 2]
        return next(name for name in [*choices, "predict"] if hasattr(self.estimator, name))

    def coded(self, method: str, values: np.ndarray, seen: Any, K: int) -> np.ndarray:
        """What a method gave, as the kernel's m×K predictions. `seen` has the fit's classes."""
        if self.classes is None:
            return values.reshape(-1, K)
        if method == "decision_function":  # only its sign and order count
            last = (1 + values / (1 + np.abs(values))) / 2
            values = np.column_stack([1 - last, last])
        each = (
            values[:, None] == self.classes
            if method == "predict"
            else values @ (seen[:, None] == self.classes)
        )
        return each[:, -K:]

    def _weighted(
        self, counts: np.ndarray, weight: np.ndarray
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """The training rows, each as often as it counts, and the arguments for other weights."""
        from sklearn.utils.validation import has_fit_parameter

        whole = not (counts % 1).any()
        repeats = (counts if whole else counts > 0).astype(int) * (weight > 0)
        rows = np.arange(len(counts)).repeat(repeats)
        rest = (weight if whole else weight * counts)[rows]
        if (rest == 1).all():
            return rows, {}
        if has_fit_parameter(self.estimator, "sample_weight"):
            return rows, {"sample_weight": rest}
        if not (rest % 1).any() and rest.mean() <= _MOST_REPEATS:
            return rows.repeat(rest.astype(int)), {}
        steps = getattr(self.estimator, "steps", [])
        able = [
            name
            for name, one in steps
            if hasattr(one, "fit") and has_fit_parameter(one, "sample_weight")
        ]
        if not steps or steps[-1][0] not in able:
            raise ValueError(
                f"{self.describe({})} takes no sample_weight. Give small whole numbers as weights, "
                "and its rows will be repeated."
            )
        return rows, {f"{name}__sample_weight": rest for name in able}


def _worker() -> Callable[..., Any]:
    """A local function is pickled whole, so a worker need not import jaxcv, or even have it."""

    def fit(*arguments: Any) -> tuple[Any, list[Any], str]:
        """Any estimator to keep; its classes and what each method gave; and any error."""
        import numpy
        from sklearn.base import clone
        from sklearn.utils import _safe_indexing as take

        estimator, values, X, rows, y, options, scored, methods, keep = arguments
        if not len(rows):
            return None, [], ""
        try:
            own = clone(estimator).set_params(**clone(values, safe=False))
            own.fit(take(X, rows), y, **options)
            test = take(X, scored)
            found = [numpy.asarray(getattr(own, name)(test)) for name in methods if len(scored)]
            if not all(v.dtype.kind != "f" or numpy.isfinite(v).all() for v in found):
                return None, [], "It predicted NaN or infinity."
            return own if keep else None, [getattr(own, "classes_", None), *found], ""
        except Exception as error:
            return None, [], f"{type(error).__name__}: {error}"

    return fit


class _Fitted(Predictor):
    takes_numpy: ClassVar[bool] = True

    model: Estimator = static()
    estimators: Any  # an array of them
    pick: Any  # (L, 1) or (L, K): which estimator gives each output
    kind: str = static(default="outputs")

    def predict(self, X: Any, offset: Any, training: Data) -> Any:
        method, K = self.model.method_for(self.kind), training.y.shape[1]
        each = np.empty((count_rows(X), len(self.estimators), K))
        for position, own in enumerate(self.estimators):
            values = np.asarray(getattr(own, method)(X))
            each[:, position] = self.model.coded(method, values, getattr(own, "classes_", None), K)
        return np.take_along_axis(each, self.pick[None], axis=1)

    def at(self, index: np.ndarray) -> Predictor:
        used, pick = np.unique(index, return_inverse=True)
        return self.replace(estimators=self.estimators[used], pick=pick[None])

    def for_labels(self) -> Predictor:
        return self.replace(kind="labels")

    @classmethod
    def average(cls, members: list[Any]) -> Predictor:
        return _Committee(members)


class _Committee(Predictor):
    takes_numpy: ClassVar[bool] = True

    members: Any

    def predict(self, X: Any, offset: Any, training: Data) -> Any:
        return sum(one.predict(X, offset, training) for one in self.members) / len(self.members)


class Described(Model):
    """What a saved result knows of an estimator. Only a pickle could hold more."""

    hosted: ClassVar[bool] = True
    first_parameter = property(lambda self: None)
    gives_probabilities = property(lambda self: self.has_probabilities)

    title: str = static()
    has_probabilities: bool = static()

    @staticmethod
    def of(model: Model) -> "Described":
        return Described(model.describe({}), model.gives_probabilities)

    def parameter(self, name: str) -> Parameter:
        return Parameter(name, ordered=False, as_given=True)

    def describe(self, grid: Grid) -> str:
        return self.title


class NotKept(Predictor):
    takes_numpy: ClassVar[bool] = True

    def predict(self, X: Any, offset: Any, training: Data) -> Any:
        raise ValueError(NOT_KEPT)
