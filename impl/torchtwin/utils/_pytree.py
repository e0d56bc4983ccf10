"""Nested containers as a flat list of leaves and a description of the nesting. Libraries import this path."""

from __future__ import annotations

import dataclasses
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
KeyEntry: TypeAlias = Any
KeyPath: TypeAlias = tuple[KeyEntry, ...]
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

    def __str__(self) -> str:
        return f"[{self.key!r}]"

    def get(self, mapping: Any) -> Any:
        return mapping[self.key]


@dataclass(frozen=True)
class SequenceKey:
    """The step from a sequence to one of its items."""

    idx: int

    def __str__(self) -> str:
        return f"[{self.idx}]"

    def get(self, sequence: Any) -> Any:
        return sequence[self.idx]


@dataclass(frozen=True)
class GetAttrKey:
    """The step from an object to one of its fields."""

    name: str

    def __str__(self) -> str:
        return f".{self.name}"

    def get(self, obj: Any) -> Any:
        return getattr(obj, self.name)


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
    """Makes `cls` a container. The first three keywords serve the saving of specs, which is missing."""
    if cls in SUPPORTED_NODES:
        raise ValueError(f"register_pytree_node: {cls} is a container already")
    SUPPORTED_NODES[cls] = NodeDef(cls, flatten_fn, unflatten_fn, flatten_with_keys_fn)


_register_pytree_node = _private_register_pytree_node = register_pytree_node


def _deregister_pytree_node(cls: Any) -> None:
    del SUPPORTED_NODES[cls]


def _register(cls: Any, flatten: _Flatten, unflatten: _Unflatten, keys: Callable[[Any], Iterable[KeyEntry]]) -> None:
    def flatten_with_keys(node: Any) -> tuple[list[Any], Context]:
        children, context = flatten(node)
        return list(zip(keys(node), children)), context

    register_pytree_node(cls, flatten, unflatten, flatten_with_keys_fn=flatten_with_keys)


def register_dataclass(cls: Any, *, serialized_type_name: str | None = None) -> None:
    """Makes a dataclass a container of its fields, but for those that are None."""
    names = [field.name for field in dataclasses.fields(cls) if field.init]

    def given(node: Any) -> list[str]:
        return [name for name in names if getattr(node, name) is not None]

    _register(
        cls,
        lambda node: ([getattr(node, name) for name in given(node)], given(node)),
        lambda values, context: cls(**dict.fromkeys(names) | dict(zip(context, values))),
        lambda node: map(GetAttrKey, given(node)),
    )


def register_constant(cls: Any) -> None:
    """Makes instances a part of the spec, and not leaves."""
    _register(cls, lambda node: ([], node), lambda _, node: node, lambda _: ())


def _list_flatten(items: Any) -> tuple[list[Any], Context]:
    return list(items), None


def _list_flatten_with_keys(items: Any) -> tuple[list[Any], Context]:
    return list(zip(_places(items), items)), None


def _list_unflatten(values: Iterable[Any], context: Context) -> list[Any]:
    return list(values)


def _dict_flatten(mapping: Any) -> tuple[list[Any], Context]:
    return list(mapping.values()), list(mapping)


def _dict_flatten_with_keys(mapping: Any) -> tuple[list[Any], Context]:
    return [(MappingKey(key), value) for key, value in mapping.items()], list(mapping)


def _dict_unflatten(values: Iterable[Any], keys: Context) -> dict[Any, Any]:
    return dict(zip(keys, values))


def _places(node: Any) -> Iterable[KeyEntry]:
    return map(SequenceKey, range(len(node)))


def _keys(node: Any) -> Iterable[KeyEntry]:
    return map(MappingKey, node)


def _with_type(node: Any) -> tuple[list[Any], Context]:
    return list(node), type(node)


_register(tuple, _list_flatten, lambda values, _: tuple(values), _places)
_register(Size, _list_flatten, lambda values, _: tuple(values), _places)
_register(list, _list_flatten, _list_unflatten, _places)
_register(deque, lambda node: (list(node), node.maxlen), deque, _places)
_register(namedtuple, _with_type, lambda values, kind: kind(*values), lambda node: map(GetAttrKey, node._fields))
_register(_Result, _with_type, lambda values, kind: kind(values), _places)
_register(dict, _dict_flatten, _dict_unflatten, _keys)
_register(OrderedDict, _dict_flatten, lambda values, keys: OrderedDict(zip(keys, values)), _keys)
_register(
    defaultdict,
    lambda node: (list(node.values()), [node.default_factory, list(node)]),
    lambda values, context: defaultdict(context[0], zip(context[1], values)),
    _keys,
)


def is_structseq_instance(obj: object) -> bool:
    """Whether it is an op's named result, or a tuple with fields that was defined in C."""
    return isinstance(obj, _Result) or (isinstance(obj, tuple) and hasattr(obj, "n_sequence_fields"))


def is_namedtuple_instance(obj: object) -> bool:
    return isinstance(obj, tuple) and hasattr(obj, "_fields") and not isinstance(obj, _Result)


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

    @property
    def num_nodes(self) -> int:
        return 1 + sum(child.num_nodes for child in self.children_specs)

    def is_leaf(self) -> bool:
        return self.type is None

    def children(self) -> list[TreeSpec]:
        return list(self.children_specs)

    def child(self, index: int) -> TreeSpec:
        return self.children_specs[index]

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


def tree_all_only(types: Any, /, pred: Callable[[Any], bool], tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    return all(pred(leaf) for leaf in tree_leaves(tree, is_leaf) if isinstance(leaf, types))


def tree_any_only(types: Any, /, pred: Callable[[Any], bool], tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    return any(pred(leaf) for leaf in tree_leaves(tree, is_leaf) if isinstance(leaf, types))


def tree_map_only_(chosen: Any, /, func: Callable[[Any], Any], tree: PyTree, is_leaf: _IsLeaf = None) -> PyTree:
    tree_map_only(chosen, func, tree, is_leaf)
    return tree


def arg_tree_leaves(*args: PyTree, **kwargs: PyTree) -> list[Any]:
    return tree_leaves((args, kwargs))


def tree_is_leaf(tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    return (is_leaf is not None and is_leaf(tree)) or _get_node_type(tree) not in SUPPORTED_NODES


_is_leaf = tree_is_leaf


def _broadcast_to_and_flatten(tree: PyTree, treespec: TreeSpec, is_leaf: _IsLeaf = None) -> list[Any] | None:
    """For each leaf of the spec, the leaf of `tree` that stands above it; None if `tree` is not a top part of it."""
    if tree_is_leaf(tree, is_leaf):
        return [tree] * treespec.num_leaves
    if _get_node_type(tree) is not treespec.type:
        return None
    children, context = SUPPORTED_NODES[treespec.type].flatten_fn(tree)
    if len(children) != treespec.num_children or context != treespec.context:
        return None
    parts = [_broadcast_to_and_flatten(child, spec, is_leaf) for child, spec in zip(children, treespec.children_specs)]
    return None if any(part is None for part in parts) else [leaf for part in parts for leaf in part or ()]


def _with_paths(path: KeyPath, tree: PyTree, is_leaf: _IsLeaf) -> Iterator[tuple[KeyPath, Any]]:
    if tree_is_leaf(tree, is_leaf):
        yield path, tree
        return
    if (flatten := SUPPORTED_NODES[_get_node_type(tree)].flatten_with_keys_fn) is None:
        raise ValueError(f"a path cannot lead into a {type(tree).__name__}; register it with flatten_with_keys_fn")
    for key, child in flatten(tree)[0]:
        yield from _with_paths((*path, key), child, is_leaf)


def tree_leaves_with_path(tree: PyTree, is_leaf: _IsLeaf = None) -> list[tuple[KeyPath, Any]]:
    """Each leaf, after the steps that lead to it."""
    return list(_with_paths((), tree, is_leaf))


def tree_flatten_with_path(tree: PyTree, is_leaf: _IsLeaf = None) -> tuple[list[tuple[KeyPath, Any]], TreeSpec]:
    return tree_leaves_with_path(tree, is_leaf), tree_structure(tree, is_leaf)


def tree_map_with_path(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: _IsLeaf = None) -> PyTree:
    """`tree_map`, with each leaf's path as a first argument."""
    paths = _with_paths((), tree, is_leaf)
    return tree_map(lambda *leaves: func(next(paths)[0], *leaves), tree, *rests, is_leaf=is_leaf)


def keystr(kp: KeyPath) -> str:
    """A path as Python would index by it."""
    return "".join(map(str, kp))


def key_get(obj: Any, kp: KeyPath) -> Any:
    for key in kp:
        obj = key.get(obj)
    return obj
