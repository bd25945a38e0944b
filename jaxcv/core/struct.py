"""Frozen dataclasses that are also JAX pytrees."""

import dataclasses
from typing import Any, Self, dataclass_transform

import jax


def static(**options: Any) -> Any:
    """Declare a field that is compiled in, not traced. It takes `dataclasses.field`'s options."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
class Struct:
    """Subclasses become frozen dataclasses whose fields are pytree children, unless `static`."""

    def __init_subclass__(cls) -> None:
        fields = dataclasses.fields(dataclasses.dataclass(frozen=True)(cls))  # type: ignore[arg-type]
        fixed = [field.name for field in fields if field.metadata.get("static")]
        traced = [field.name for field in fields if field.name not in fixed]

        def flatten(self: Struct) -> tuple[list[Any], tuple[Any, ...]]:
            children = [getattr(self, name) for name in traced]
            return children, tuple(getattr(self, name) for name in fixed)

        def unflatten(constants: tuple[Any, ...], children: Any) -> Struct:
            self = object.__new__(cls)  # JAX passes placeholders, which input checks would refuse
            vars(self).update(zip(fixed + traced, (*constants, *children), strict=True))
            return self

        jax.tree_util.register_pytree_node(cls, flatten, unflatten)

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]
