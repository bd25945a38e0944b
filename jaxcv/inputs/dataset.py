"""From the user's arrays to checked, private copies in the kernel's form."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxcv.core import checks
from jaxcv.core.data import Data
from jaxcv.core.model import Model
from jaxcv.core.names import index_of
from jaxcv.design.host import column_sums
from jaxcv.engine.resources import Resources
from jaxcv.inputs.arrays import as_frame, checksum_of, finite, read_table, require_squares
from jaxcv.inputs.encoder import Table
from jaxcv.inputs.features import Features, OwnRows, read_features
from jaxcv.inputs.shifts import checked_shift
from jaxcv.inputs.storage import left_on_device
from jaxcv.inputs.survival import read_survival, signed_ranks
from jaxcv.models.encoded import Encoded
from jaxcv.models.estimator import Estimator, is_estimator

_FEW_CLASSES = 20  # so many may be meant even in a tiny table
_CLASS_BYTES = 32  # for each row and class: the outcome, and the copies that a grid is made from


@dataclass(frozen=True)
class Dataset:
    data: Data
    features: Any  # `Features`, or `OwnRows`
    classes: np.ndarray | None  # sorted, except that of two the event is last
    several_targets: bool  # y was a matrix, so results keep an axis for its columns
    labels: np.ndarray  # y as schemes see it
    targets: list[Any] | None = None  # y's column names
    backend: str | None = None  # the library of X, if it was a data frame
    checksum: int | None = None  # of an X that is still the user's to change
    index: Any = None  # the pandas index of X or y
    y_shift: np.ndarray | None = None  # what was taken from each target; see `shifts`
    times: np.ndarray | None = None  # for survival; the labels are then the events
    sketch: np.ndarray | None = None  # these two stand in for the rows, in a loaded result
    deviations: np.ndarray | None = None

    @property
    def columns(self) -> list[Any] | None:
        """The names of the encoded columns, if they have any."""
        return self.features.columns

    def encoded(self, model: Model) -> Model:
        """The model that fits this data."""
        if isinstance(model, Estimator):
            return model.with_rows(self.features.X, self.features.weight, self.classes)
        return Encoded(model, encoding) if (encoding := self.features.encoding) else model

    @property
    def multiclass(self) -> bool:
        return self.classes is not None and len(self.classes) > 2

    @property
    def target_count(self) -> int:
        return self.data.y.shape[1] if self.several_targets else 1

    def per_target(self, values: np.ndarray) -> Any:
        """Drop the last axis if y was a vector."""
        return values if self.several_targets else values[..., 0][()]

    def per_output(self, values: np.ndarray) -> Any:
        """Likewise, but keep an axis of more than two classes."""
        return values if self.multiclass else self.per_target(values)

    def unshifted(self, predictions: np.ndarray) -> np.ndarray:
        """On the scale of the user's y."""
        return predictions if self.y_shift is None else predictions + self.y_shift

    def intercepts(self, linear: Any) -> np.ndarray:
        """A linear predictor's, for the user's X and y."""
        level, shift = self.unshifted(linear.intercept), self.features.shift
        return level if shift is None else level - shift @ linear.coef

    def sketched(self) -> np.ndarray:
        """A few sums, by which to tell whether two results have the same outcomes and weights."""
        if self.sketch is not None:
            return self.sketch
        own = np.column_stack([self.unshifted(self.data.y.astype(float)), self.data.weight])
        mean, spread = own.mean(axis=0), own.std(axis=0)
        waves = np.sin(np.arange(1, 2 * len(own) + 1) ** 1.5).reshape(2, -1) / len(own) ** 0.5
        standard = (own - mean) / np.where(spread > 0, spread, 1)
        return np.vstack([mean, spread, 10 + waves @ standard])

    def spreads(self) -> np.ndarray:
        """The standard deviation of each column."""
        if self.deviations is not None:
            return self.deviations
        w = self.data.weight / self.data.weight.sum(dtype=float)
        return np.sqrt(column_sums(self.data.X, w, w[:, None])[0].variance)

    def require_rows(self) -> None:
        """Raise unless more models can be fitted to them."""
        if self.sketch is not None:
            raise ValueError(
                "This needs more fits, but the result was loaded from a file, which does not hold "
                "the data. Run the job again."
            )
        if self.checksum is not None and self.checksum != checksum_of(self.data.X):
            raise ValueError("X was too large to copy, and has changed since. Run resample again.")


def read_dataset(
    model: Model,
    X: Any,
    y: Any,
    resources: Resources,
    sample_weight: Any = None,
    offset: Any = None,
    dtype: Any = None,
    *,
    shifts_y: bool = False,
    missing: str = "raise",
    event: Any = None,
    dense: bool = False,
    stays: bool = False,
) -> Dataset:
    """`shifts_y` says whether the metrics, as well as the model, ignore a shift of y.

    An X that `stays` is not fetched from an accelerator, unless it has to be.
    """
    if missing not in ("raise", "impute"):
        raise ValueError(f'missing must be "raise" or "impute"; got {missing!r}.')
    if event is not None and not model.classifies:
        raise ValueError(f"event names a class, but {type(model).__name__} is not a classifier.")
    indexes = [at for v in (X, y) if (at := index_of(v)) is not None]
    index = min(indexes, key=lambda at: hasattr(at, "step"), default=None)  # a range says least
    dtype, frame = _precision(dtype, resources.platform), as_frame(X)
    features: Features | OwnRows
    if model.hosted:
        if missing == "impute":
            raise ValueError("An estimator gets X as it is. Put an imputer in its pipeline.")
        X = X if frame is None else frame.to_native()
        if not hasattr(X, "__len__") or isinstance(X, str):
            raise ValueError(f"X must have a row for each outcome; got {X!r}.")
        weight = read_weights(sample_weight, n := checks.count_rows(X))
        X, features, streamed = np.arange(float(n))[:, None], OwnRows.of(X, weight), False
    else:
        left = left_on_device(model, X, dtype, resources) if stays and missing == "raise" else None
        table, dense = left or Table.of(X if frame is None else frame), dense or bool(left)
        weight, impute = read_weights(sample_weight, n := table.shape[0]), missing == "impute"
        scaled = weight / weight.max()
        X, features, streamed = read_features(model, table, scaled, impute, dtype, resources, dense)
    weight /= weight.max()
    backend = None if frame is None else frame.implementation.value
    classes = targets = y_shift = times = None
    if model.classifies:
        classes, labels = checks.as_labels("y", y, n)
        outcomes, several_targets = _encode(classes, labels, resources).astype(dtype), False
        if event is not None and _is_first(classes, event):
            classes, outcomes = classes[::-1], 1 - outcomes
    elif model.survival:
        times, labels = read_survival(y)
        outcomes, several_targets = signed_ranks(times, labels).astype(dtype)[:, None], False
        _require_rows("y", outcomes, n)
    else:
        several_targets = (given := checks.as_array("y", y)).ndim == 2
        if given.ndim == 1 and given.size and isinstance(given[0], str):
            raise ValueError(
                f"y has {str(given[0])!r} at row 0, but {type(model).__name__} needs numbers. "
                "For class labels, use Logistic or KNNClassifier."
            )
        values, targets = read_table("y", y, vector=not several_targets)
        y_shift = checked_shift("y", values, targets, dtype, shifts_y)
        labels = outcomes = finite("y", values, targets, dtype, shift=y_shift)
        labels = labels if y_shift is None else labels + y_shift
        labels = labels if several_targets else labels[:, 0]
        _require_rows("y", outcomes, n)
    require_squares("y", outcomes, targets, dtype)
    weight = (weight / weight[weight > 0].mean()).astype(dtype, copy=False)
    data = Data(X, outcomes, weight, read_offset(model, offset, n, dtype), streamed)
    checksum = checksum_of(X) if streamed and X.flags.writeable else None
    return Dataset(
        data,
        features,
        classes,
        several_targets,
        labels,
        targets,
        backend,
        checksum,
        index,
        y_shift,
        times,
    )


def require_model(model: Any) -> None:
    if not isinstance(model, Model):
        why = " An estimator of scikit-learn's cannot be used here." * is_estimator(model)
        raise ValueError(f"model must be a jaxcv model, such as jaxcv.Ridge(); got {model!r}.{why}")


def read_offset(model: Model, offset: Any, n: int, dtype: Any) -> np.ndarray | None:
    if offset is None:
        return None
    if not model.takes_offset:
        name = type(getattr(model, "estimator", model)).__name__
        raise ValueError(f"{name} takes no offset. Leave it out.")
    offset = finite("offset", *read_table("offset", offset, vector=True), dtype)[:, 0]
    _require_rows("offset", offset, n)
    return offset


def _require_rows(name: str, values: np.ndarray, n: int) -> None:
    if len(values) != n:
        raise ValueError(f"{name} has {len(values)} rows, but X has {n}. They must match.")


def read_weights(sample_weight: Any, n: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n)
    weight = checks.as_non_negative("sample_weight", sample_weight, ("row",)).astype(float)
    _require_rows("sample_weight", weight, n)
    if not weight.any():
        raise ValueError("sample_weight is zero in every row. Give some rows a positive weight.")
    return weight


def _encode(classes: np.ndarray, codes: np.ndarray, resources: Resources) -> np.ndarray:
    if len(classes) < 2:
        raise ValueError(f"y has only the class {classes[0]}. A classifier needs at least two.")
    if classes.dtype.kind == "f" and len(classes) > 2 and (classes % 1 != 0).any():
        raise ValueError(
            "y is continuous, but the model needs class labels. Use a regression model."
        )
    if len(classes) > max(_FEW_CLASSES, len(codes) / 2):
        raise ValueError(
            f"y has {len(classes):,} classes in {len(codes):,} rows, so most occur only once and "
            "cannot be predicted. Check that y is not an identifier, or merge the rare classes."
        )
    size = _CLASS_BYTES * len(codes) * len(classes) * (len(classes) > 2)
    resources.require(f"y, with its {len(classes):,} classes,", size, "the number of classes")
    return codes[:, None] == (np.arange(len(classes)) if len(classes) > 2 else 1)


def _is_first(classes: np.ndarray, event: Any) -> bool:
    names = classes.tolist()
    if np.ndim(event) or event not in names:
        raise ValueError(f"event is {event!r}, but y has the classes {names[:_FEW_CLASSES]}.")
    if len(names) > 2:
        raise ValueError(
            f"event is for two classes, and y has {len(names)}. To model one against the rest, "
            f"pass y == {event!r} as y."
        )
    return names.index(event) == 0


def _precision(dtype: Any, platform: str) -> np.dtype:
    if dtype is None:
        dtype = np.float32 if platform == "tpu" else np.float64
    if dtype not in ("float32", "float64", float, np.float32, np.float64):
        raise ValueError(f"dtype must be 'float32' or 'float64'; got {dtype!r}.")
    return np.dtype(dtype)
