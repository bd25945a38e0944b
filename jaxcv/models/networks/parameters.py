"""A user's pytree, which may hold more than trained arrays, as an Equinox module does."""

from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv.core import Struct, static


class Parameters(Struct):
    """The tree in parts, of which an optimizer sees the first."""

    trained: Any  # the tree, with None for every other leaf
    arrays: Any  # the other leaves that are arrays
    constants: tuple[Any, ...] = static()  # ... and those that are not
    structure: Any = static()

    @staticmethod
    def of(tree: Any, state: Collection[Any] = ()) -> "Parameters":
        """The entries of a dict that are named in `state` are not trained."""
        tree = _with_float_arrays(tree)
        structure: Any
        paths, structure = jax.tree.flatten_with_path(tree)
        leaves = [leaf for _, leaf in paths]
        trains = [is_float(v) and not (state and path[0].key in state) for path, v in paths]
        if not any(trains):
            raise ValueError("init must return a pytree with some float arrays to train.")
        pairs = [*zip(leaves, trains, strict=True)]
        return Parameters(
            structure.unflatten([jnp.asarray(leaf) if own else None for leaf, own in pairs]),
            [leaf if _is_array(leaf) and not own else None for leaf, own in pairs],
            tuple(None if _is_array(leaf) else leaf for leaf in leaves),
            structure,
        )

    def whole(self) -> Any:
        trained = iter(jax.tree.leaves(self.trained))
        others = (
            constant if array is None else array
            for array, constant in zip(self.arrays, self.constants, strict=True)
        )
        return self.structure.unflatten([next(trained) if v is None else v for v in others])


def arrays_of(tree: Any) -> list[Any]:
    return [*filter(_is_array, jax.tree.leaves(tree))]


def with_arrays(like: Any, arrays: list[Any]) -> Any:
    """A tree of this form, from `arrays_of` another."""
    own = iter(arrays)
    return jax.tree.map(lambda v: next(own) if _is_array(v) else v, _with_float_arrays(like))


def is_float(leaf: Any) -> bool:
    return _is_array(leaf) and jnp.issubdtype(leaf.dtype, jnp.floating)


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray | np.floating)


def _with_float_arrays(tree: Any) -> Any:
    """A Python float in a dict, list or tuple is a parameter. In a module it is a setting."""
    return jax.tree.map(
        lambda node: jnp.asarray(node, float) if isinstance(node, float) else node,
        tree,
        is_leaf=lambda node: not isinstance(node, dict | list | tuple),
    )
