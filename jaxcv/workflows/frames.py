"""Results as tidy data frames."""

from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np

from jaxcv.workflows.dataset import Dataset

if TYPE_CHECKING:
    from jaxcv.workflows.bag import Bag
    from jaxcv.workflows.compare import Comparison
    from jaxcv.workflows.nested import NestedResult
    from jaxcv.workflows.result import Result
    from jaxcv.workflows.simulate import Simulation

Columns = dict[str, Any]


def frame(columns: Columns, backend: str | None, dataset: Dataset | None = None) -> Any:
    """A row for each entry of the columns, once they are broadcast against each other."""
    library: Any = backend or (dataset and dataset.backend) or "pandas"
    flat = (v.ravel() for v in np.broadcast_arrays(*columns.values()))
    values = {
        k: v.tolist() if v.dtype.kind in "OU" else v.copy()
        for k, v in zip(columns, flat, strict=True)
    }
    try:
        return nw.from_dict(values, backend=library).to_native()
    except ImportError as error:
        raise ImportError(f"This table needs {library}: pip install {library}") from error


def of_result(result: "Result") -> Columns:
    curve, position = result._curve, np.arange(len(result._usable))[:, None]
    return {
        **{name: values[:, None] for name, values in result._grid.items()},
        **_targets(result._study.dataset),
        "mean": curve.mean,
        "se": curve.se,
        "apparent": result.apparent.reshape(curve.mean.shape),
        "converged": result._usable[:, None],
        **{rule: (position == at) & result._defined for rule, at in result._choices.items()},
    }


def of_coefficients(dataset: Dataset, **values: np.ndarray) -> Columns:
    """From p×K arrays."""
    p = dataset.data.X.shape[1]
    names = np.fromiter(dataset.columns or range(p), object)[:, None]
    outputs = {"class": dataset.classes} if dataset.multiclass else _targets(dataset)
    return {"column": names, **outputs, **{name: v.reshape(p, -1) for name, v in values.items()}}


def of_nested(result: "NestedResult") -> Columns:
    B = len(result.splits)
    chosen = (
        result.chosen
        if isinstance(result.chosen, dict)
        else dict.fromkeys(result.final._grid, result.chosen)
    )
    return {
        "resample": np.arange(B)[:, None],
        **_targets(result._study.dataset),
        **{name: values.reshape(B, -1) for name, values in chosen.items()},
        "score": result.scores.reshape(B, -1),
        "converged": result.converged[:, None],
    }


def of_bag(result: "Bag") -> Columns:
    coefs = result.coefs
    return of_coefficients(
        result._study.dataset,
        mean=coefs.mean(axis=0),
        sd=coefs.std(axis=0),
        selected=result.selection_frequencies,
    )


def of_comparison(result: "Comparison") -> Columns:
    first, second = (
        np.fromiter(names, object)[:, None] for names in zip(*result.pairs, strict=True)
    )
    fields = "difference", "se", "low", "high", "p_value"
    return {
        "first": first,
        "second": second,
        **({"target": np.arange(result.se.shape[1])} if result.se.ndim > 1 else {}),
        **{name: getattr(result, name).reshape(len(first), -1) for name in fields},
    }


def of_simulation(result: "Simulation") -> Columns:
    L = len(result.truth)
    return {
        "estimate": np.fromiter(result.estimates, object)[:, None, None],
        **{name: values[:, None] for name, values in result._grid.items()},
        **({"target": np.arange(result.truth.shape[1])} if result.truth.ndim > 1 else {}),
        "truth": result.truth.reshape(L, -1),
        "bias": np.stack([curve.reshape(L, -1) for curve in result.bias.values()]),
        "spread": np.stack([curve.reshape(L, -1) for curve in result.spread.values()]),
    }


def _targets(dataset: Dataset) -> Columns:
    if not dataset.several_targets:
        return {}
    return {"target": np.fromiter(dataset.targets or range(dataset.data.y.shape[1]), object)}
