from collections import OrderedDict, defaultdict, deque, namedtuple

import pytest

import torchtwin as torch
from torchtwin.utils import _pytree as pytree

Point = namedtuple("Point", "x y")


def test_every_container_comes_back_as_it_was():
    tree = [Point(1, (2, None)), OrderedDict(b=3, a=4), defaultdict(list, c=5), deque([6], 2), {"d": (7,)}]
    leaves, spec = pytree.tree_flatten(tree)
    assert leaves == [1, 2, None, 3, 4, 5, 6, 7]
    assert repr(pytree.tree_unflatten(leaves, spec)) == repr(tree)
    assert pytree.tree_map(torch.Tensor.tolist, torch.tensor([3, 1]).sort()).indices == [1, 0]


def test_map_matches_dicts_by_key_and_refuses_other_shapes():
    assert pytree.tree_map(pow, {"a": 2, "b": [3]}, {"b": [2], "a": 3}) == {"a": 8, "b": [9]}
    assert pytree.tree_map_only(str, len, (1, "ab")) == (1, 2)
    for other in ([1], (1, 2)):
        with pytest.raises(ValueError):
            pytree.tree_map(pow, [1, 2], other)


def test_a_registered_class_is_a_container():
    class Box:
        def __init__(self, item):
            self.item = item

    pytree.register_pytree_node(Box, lambda box: ([box.item], None), lambda items, _: Box(*items))
    assert pytree.tree_map(abs, Box([-1])).item == [1]


def test_a_path_leads_to_its_leaf():
    tree = {"a": [1, Point(2, (3,))]}
    pairs = pytree.tree_leaves_with_path(tree)
    assert [pytree.keystr(path) for path, _ in pairs] == ["['a'][0]", "['a'][1].x", "['a'][1].y[0]"]
    assert [pytree.key_get(tree, path) for path, _ in pairs] == [1, 2, 3]
    assert pytree.tree_map_with_path(lambda path, leaf: len(path) * leaf, tree) == {"a": [2, Point(6, (12,))]}
