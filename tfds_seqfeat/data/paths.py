"""Field paths such as "steps/observation/image", and the trees that they lead through."""

import difflib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.data.padded import Padded


def join(keys: Iterable[object]) -> str:
    return "/".join(map(str, keys))


def naming(path: str) -> str:
    """Starts a message about a field. A function's result that is one bare leaf has no path."""
    return f"{path or 'result'}: "


def is_within(path: str, group: str) -> bool:
    """Says whether `path` is `group` or lies below it. The empty path holds everything."""
    return not group or path == group or path.startswith(group + "/")


def covers(group: str, path: str, leaves: Collection[str]) -> bool:
    """Says whether a user who writes `group` means the field at `path`, among these `leaves`.

    A key may hold a slash, as COCO's "image/id" does beside its "image". So the path of a leaf
    means that leaf alone, and any other path means all below it.
    """
    return path == group or (is_within(path, group) and group not in leaves)


def select(paths: Sequence[str], group: str, option: str) -> list[int]:
    """Gives the indices of the fields that a path covers, which the user wrote in `option`."""
    found = [i for i, path in enumerate(paths) if covers(group, path, paths)]
    if not found:
        groups = {join(p.split("/")[: n + 1]) for p in paths for n in range(p.count("/") + 1)}
        endings = [path for path in sorted(groups) if path.endswith(f"/{group}")]
        nearest = endings or difflib.get_close_matches(group, sorted(groups), 1, 0)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise ValueError(f"{option}: there is no field {group!r}.{hint} The fields are {paths}.")
    return found


def by_path(option: Tree, paths: Sequence[str], above: str = "") -> Iterator[tuple[str, Tree]]:
    """Reads an option that is given by path, or in a structure like the example's.

    It yields pairs of path and value. Outer paths come first, so that inner ones can override them.
    """
    prefix = f"{above}/" if above else ""
    below = [path for path in paths if path != above and covers(above, path, paths)]
    children = {path.removeprefix(prefix).partition("/")[0] for path in below}
    if hasattr(option, "_asdict"):
        option = option._asdict()
    elif isinstance(option, tuple | list) and children == set(map(str, range(len(option) or 1))):
        option = dict(enumerate(option))
    if isinstance(option, Mapping):
        for key in sorted(option, key=lambda key: len(str(key))):
            yield from by_path(option[key], paths, f"{prefix}{key}")
    elif option is not None:
        yield above, option


def map_leaves(function: Callable[[str, Tree], object], node: Tree, path: str = "") -> Tree:
    """Replaces each leaf of nested dicts and tuples by `function(path, leaf)`.

    A `Padded` is one leaf, and so is a list.
    """
    if node is None or type(node) is np.ndarray:  # Asking `Mapping` takes several times as long.
        return function(path, node)
    prefix = f"{path}/" if path else ""
    if type(node) is dict or isinstance(node, Mapping):
        return {key: map_leaves(function, child, f"{prefix}{key}") for key, child in node.items()}
    if not isinstance(node, tuple) or isinstance(node, Padded):
        return function(path, node)
    names = getattr(node, "_fields", range(len(node)))
    pairs = zip(names, node, strict=True)
    children = [map_leaves(function, child, f"{prefix}{name}") for name, child in pairs]
    return type(node)(*children) if hasattr(node, "_fields") else tuple(children)


def flatten(node: Tree) -> dict[str, Tree]:
    """Gives the leaves by path."""
    leaves: dict[str, Tree] = {}

    def add(path: str, leaf: object) -> None:
        if path in leaves:
            raise ValueError(f"Two fields have the path {path!r}. Rename one.")
        leaves[path] = leaf

    map_leaves(add, node)
    return leaves


def skeleton(node: Tree) -> Tree:
    """Gives the same structure with None for each leaf."""
    return map_leaves(lambda path, leaf: None, node)


def fill(structure: Tree, leaves: Mapping[str, object]) -> Tree:
    """Undoes `flatten`, given a tree of the same structure."""
    return map_leaves(lambda path, _: leaves[path], structure)


def nested(leaves: Iterable[tuple[Sequence[str], object]]) -> dict[str, Tree]:
    """Builds nested dicts from pairs of keys and leaf."""
    root: dict[str, Tree] = {}
    for (*groups, key), leaf in leaves:
        node = root
        for group in groups:
            node = node.setdefault(group, {})
        node[key] = leaf
    return root


def structure_for(leaves: Collection[str]) -> dict[str, Tree]:
    """Gives a skeleton with these paths. Each slash opens a dict, but one that follows a leaf."""

    def keys(path: str) -> list[str]:
        parts = path.split("/")
        depth = next(n for n in range(len(parts)) if join(parts[: n + 1]) in leaves)
        return [*parts[:depth], join(parts[depth:])]

    return nested((keys(path), None) for path in leaves)
