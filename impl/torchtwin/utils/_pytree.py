"""Nested containers as a flat list of leaves and a description of the nesting. Libraries import this path."""

from __future__ import annotations

from collections import OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from torchtwin._core.size import Size
from torchtwin._names.gaps import missing_attribute
from torchtwin.return_types import _Result

__getattr__ = missing_attribute(__name__)

PyTree: TypeAlias = Any
Context: TypeAlias = Any
_IsLeaf: TypeAlias = Callable[[Any], bool] | None
_Flatten: TypeAlias = Callable[[Any], tuple[list[Any], Context]]
_Unflatten: TypeAlias = Callable[[Any, Context], Any]


class NodeDef(NamedTuple):
    """How one type of container is taken apart and put together."""

    type: Any
    flatten_fn: _Flatten
    unflatten_fn: _Unflatten
    flatten_with_keys_fn: _Flatten | None = None


@dataclass(frozen=True)
class MappingKey:
    """The step from a mapping to one of its values."""

    key: Any


SUPPORTED_NODES: dict[Any, NodeDef] = {}


def register_pytree_node(
    cls: Any,
    flatten_fn: _Flatten,
    unflatten_fn: _Unflatten,
    *,
    serialized_type_name: str | None = None,
    to_dumpable_context: Any = None,
    from_dumpable_context: Any = None,
    flatten_with_keys_fn: _Flatten | None = None,
) -> None:
    """Makes `cls` a container. The keywords serve paths and the saving of specs, which are missing."""
    if cls in SUPPORTED_NODES:
        raise ValueError(f"register_pytree_node: {cls} is a container already")
    SUPPORTED_NODES[cls] = NodeDef(cls, flatten_fn, unflatten_fn, flatten_with_keys_fn)


_register_pytree_node = register_pytree_node


def _dict_flatten(mapping: Any) -> tuple[list[Any], Context]:
    return list(mapping.values()), list(mapping)


def _dict_flatten_with_keys(mapping: Any) -> tuple[list[Any], Context]:
    return [(MappingKey(key), value) for key, value in mapping.items()], list(mapping)


def _dict_unflatten(values: Iterable[Any], keys: Context) -> dict[Any, Any]:
    return dict(zip(keys, values))


register_pytree_node(tuple, lambda node: (list(node), None), lambda values, _: tuple(values))
register_pytree_node(Size, *SUPPORTED_NODES[tuple][1:3])
register_pytree_node(list, lambda node: (list(node), None), lambda values, _: list(values))
register_pytree_node(deque, lambda node: (list(node), node.maxlen), deque)
register_pytree_node(namedtuple, lambda node: (list(node), type(node)), lambda values, kind: kind(*values))
register_pytree_node(_Result, lambda node: (list(node), type(node)), lambda values, kind: kind(values))
register_pytree_node(dict, _dict_flatten, _dict_unflatten)
register_pytree_node(OrderedDict, _dict_flatten, lambda values, keys: OrderedDict(zip(keys, values)))
register_pytree_node(
    defaultdict,
    lambda node: (list(node.values()), [node.default_factory, list(node)]),
    lambda values, context: defaultdict(context[0], zip(context[1], values)),
)


def _get_node_type(tree: PyTree) -> Any:
    if type(tree) not in SUPPORTED_NODES and isinstance(tree, tuple) and hasattr(tree, "_fields"):
        return _Result if isinstance(tree, _Result) else namedtuple
    return type(tree)


@dataclass
class TreeSpec:
    """A tree without its leaves. A leaf's own spec has the type None."""

    type: Any
    context: Context
    children_specs: list[TreeSpec]

    def __post_init__(self) -> None:
        self.num_leaves: int = 1 if self.type is None else sum([child.num_leaves for child in self.children_specs])

    @property
    def num_children(self) -> int:
        return len(self.children_specs)

    def is_leaf(self) -> bool:
        return self.type is None

    def children(self) -> list[TreeSpec]:
        return list(self.children_specs)

    def unflatten(self, leaves: Iterable[Any]) -> PyTree:
        """The tree of this shape that has these leaves."""
        leaves = list(leaves)
        if len(leaves) != self.num_leaves:
            raise ValueError(f"tree_unflatten: the tree has {self.num_leaves} leaves, but got {len(leaves)}")
        return self._built(iter(leaves))

    def _built(self, leaves: Iterator[Any]) -> PyTree:
        if self.type is None:
            return next(leaves)
        children = [child._built(leaves) for child in self.children_specs]
        return SUPPORTED_NODES[self.type].unflatten_fn(children, self.context)

    def flatten_up_to(self, tree: PyTree) -> list[PyTree]:
        """What `tree` has in the places of this spec's leaves. Dicts are matched by key."""
        if self.is_leaf():
            return [tree]
        if self.type in (dict, OrderedDict, defaultdict) and isinstance(tree, dict):
            keys = self.context[1] if self.type is defaultdict else self.context
            if set(keys) != set(tree):
                raise ValueError(f"the trees differ: expected the keys {keys}, got {list(tree)}")
            children = [tree[key] for key in keys]
        elif _get_node_type(tree) is not self.type:
            raise ValueError(f"the trees differ: expected a {self.type.__name__}, got a {type(tree).__name__}")
        else:
            children, context = SUPPORTED_NODES[self.type].flatten_fn(tree)
            if len(children) != self.num_children or (self.type is not deque and context != self.context):
                raise ValueError(f"the trees differ: a {type(tree).__name__} has other members than expected")
        return [part for spec, child in zip(self.children_specs, children) for part in spec.flatten_up_to(child)]


class LeafSpec(TreeSpec):
    """The spec of a leaf."""

    def __init__(self) -> None:
        super().__init__(None, None, [])


_LEAF = LeafSpec()


def _flatten_into(leaves: list[Any], tree: PyTree, is_leaf: _IsLeaf) -> TreeSpec:
    node = SUPPORTED_NODES.get(_get_node_type(tree) if isinstance(tree, tuple) else type(tree))
    if node is None or (is_leaf is not None and is_leaf(tree)):
        leaves.append(tree)
        return _LEAF
    children, context = node.flatten_fn(tree)
    return TreeSpec(node.type, context, [_flatten_into(leaves, child, is_leaf) for child in children])


def tree_flatten(tree: PyTree, is_leaf: _IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """The leaves from left to right, and the spec that puts them back. None is a leaf."""
    leaves: list[Any] = []
    return leaves, _flatten_into(leaves, tree, is_leaf)


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> PyTree:
    """The inverse of `tree_flatten`."""
    if not isinstance(treespec, TreeSpec):
        raise TypeError(f"tree_unflatten: the second argument must be a TreeSpec, got {type(treespec).__name__}")
    return treespec.unflatten(leaves)


def tree_leaves(tree: PyTree, is_leaf: _IsLeaf = None) -> list[Any]:
    return tree_flatten(tree, is_leaf)[0]


def tree_iter(tree: PyTree, is_leaf: _IsLeaf = None) -> Iterator[Any]:
    return iter(tree_leaves(tree, is_leaf))


def tree_structure(tree: PyTree, is_leaf: _IsLeaf = None) -> TreeSpec:
    return tree_flatten(tree, is_leaf)[1]


def tree_map(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: _IsLeaf = None) -> PyTree:
    """The tree of `func`'s results on each leaf and on what `rests` have in its place."""
    leaves, spec = tree_flatten(tree, is_leaf)
    return spec.unflatten(map(func, leaves, *map(spec.flatten_up_to, rests)))


def tree_map_(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: _IsLeaf = None) -> PyTree:
    """`tree_map` for its side effects; gives `tree` back."""
    tree_map(func, tree, *rests, is_leaf=is_leaf)
    return tree


def tree_map_only(chosen: Any, /, func: Callable[[Any], Any], tree: PyTree, is_leaf: _IsLeaf = None) -> PyTree:
    """`tree_map` on the leaves that a type, several types or a predicate chooses."""
    is_predicate = callable(chosen) and not isinstance(chosen, type)
    applies = chosen if is_predicate else lambda leaf: isinstance(leaf, chosen)
    return tree_map(lambda leaf: func(leaf) if applies(leaf) else leaf, tree, is_leaf=is_leaf)


def tree_all(pred: Callable[[Any], bool], tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    return all(map(pred, tree_leaves(tree, is_leaf)))


def tree_any(pred: Callable[[Any], bool], tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    return any(map(pred, tree_leaves(tree, is_leaf)))
