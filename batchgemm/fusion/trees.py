"""Arguments and results that are tuples, lists or dicts of others."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from typing import Any

Structure = tuple[type, tuple[Hashable, ...], tuple[Any, ...]] | None  # a container's type, keys and items; or a leaf


def flattened(value: Any, name: str, is_leaf: Callable[[Any], bool], leaves: dict[str, Any]) -> Structure:
    """It adds the leaves under names for messages."""
    is_container = type(value) in (tuple, list, dict) or (isinstance(value, tuple) and hasattr(value, "_fields"))
    if not is_container or is_leaf(value):
        leaves[name] = value
        return None
    items = value if isinstance(value, dict) else dict(enumerate(value))
    return (
        type(value),
        tuple(items),
        tuple(flattened(item, f"{name}[{key!r}]", is_leaf, leaves) for key, item in items.items()),
    )


def rebuilt(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, parts = structure
    items = [rebuilt(part, leaves) for part in parts]
    if kind is dict:
        return dict(zip(keys, items, strict=True))
    return kind(items) if kind in (tuple, list) else kind(*items)
