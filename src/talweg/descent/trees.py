"""Nested lists, tuples and dicts of arrays, read as a flat list."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

_BRANCHES = (list, tuple, Mapping)


def leaves(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each leaf with its path, such as `[0]['w']`."""
    if not isinstance(tree, _BRANCHES):
        yield path, tree
        return
    for key, child in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
        yield from leaves(child, f"{path}[{key!r}]")


def rebuild(tree: Any, new: Iterator[Any]) -> Any:
    """A tree of the same form, with the next of `new` for each leaf."""
    if isinstance(tree, Mapping):
        return {key: rebuild(child, new) for key, child in tree.items()}
    if not isinstance(tree, _BRANCHES):
        return next(new)
    children = [rebuild(child, new) for child in tree]
    kind: Any = type(tree)
    return getattr(kind, "_make", kind)(children)


def reader(tree: Any, path: str = "") -> Callable[[Any], list[Any]]:
    """A quick function that lists the leaves of any tree of this form, in this one's order."""
    if not isinstance(tree, _BRANCHES):
        return lambda leaf: [leaf]
    keys = list(tree) if isinstance(tree, Mapping) else None
    children = list(tree.items() if isinstance(tree, Mapping) else enumerate(tree))
    size = len(children)
    form = f"a list of {size}" if keys is None else f"a dict with the keys {keys}"
    readers = [reader(child, f"{path}[{key!r}]") for key, child in children]
    is_flat = not any(isinstance(child, _BRANCHES) for _, child in children)

    def read(other: Any) -> list[Any]:
        try:
            if len(other) != size or (keys is None and not isinstance(other, list | tuple)):
                raise KeyError
            found = [*other] if keys is None else [other[key] for key in keys]
        except (LookupError, TypeError):
            raise ValueError(
                f"params{path} was given as {form}, so it and its gradient must keep that form"
            ) from None
        if is_flat:
            return found
        return [leaf for each, child in zip(readers, found, strict=True) for leaf in each(child)]

    return read
