"""Faults in torchtwin's `compile`: guards that go stale, and rewrites that change a result.

They are planted in torchtwin, and looked for with the target `torchtwin-compiled`.
"""

from __future__ import annotations

import copy
import importlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from .fault import always, instead
from .fault import fault as any_fault

fault = partial(any_fault, target="torchtwin-compiled")


def _part(name: str) -> Any:
    return importlib.import_module(f"torchtwin._graph.{name}")


# Stale guards


def _loosen_arguments(change: Callable[[tuple[Any, ...]], tuple[Any, ...]]) -> None:
    """Passes the pattern that each argument must match through `change`."""
    instead(_part("structures").Arguments, "_pattern", always, lambda real, *args: change(real(*args)))


def _ignore_arguments_of(kind: type) -> None:
    kinds = _part("structures")
    _loosen_arguments(lambda p: (kinds.ANYTHING, *p[1:]) if p[0] == kinds.VALUE and type(p[1]) is kind else p)


def _ignore_attributes_of(kind: type) -> None:
    def loosened(guard: Any) -> Any:
        test, table, keys, values = guard
        if test != _part("guards").ITEMS:
            return guard
        return test, table, keys, tuple(table if type(value) is kind else value for value in values)

    instead(_part("heap").Heap, "guards", always, lambda real, heap: tuple(map(loosened, real(heap))))


@fault("ops/nn.functional.leaky_relu")
def float_argument_is_not_guarded(torch: Any) -> None:
    _ignore_arguments_of(float)


@fault("ops/cumsum")
def int_argument_is_not_guarded(torch: Any) -> None:
    _ignore_arguments_of(int)


@fault("ops/sort")
def bool_argument_is_not_guarded(torch: Any) -> None:
    _ignore_arguments_of(bool)


@fault("ops/sub")
def one_tensor_in_two_places_is_not_guarded(torch: Any) -> None:
    kinds = _part("structures")
    _loosen_arguments(lambda p: (kinds.ANYTHING, None, None) if p[0] == kinds.REPEAT else p)


@fault("programs/layers", "value", "shape")
def shape_of_an_input_is_not_guarded(torch: Any) -> None:
    kinds = _part("structures")
    _loosen_arguments(lambda p: (*p[:2], None) if p[0] == kinds.TENSOR else p)
    _rewrite_nodes(lambda node: replace(node, is_checked=False))


@fault("modules/nn.LeakyReLU")
def float_attribute_is_not_guarded(torch: Any) -> None:
    _ignore_attributes_of(float)


@fault("modules/nn.BatchNorm1d")
def training_flag_is_not_guarded(torch: Any) -> None:
    _ignore_attributes_of(bool)


@fault("ops/tanh/float32", "requires_grad", "exception")
def replay_keeps_no_grad_from_another_call(torch: Any) -> None:
    _rewrite_nodes(lambda node: replace(node, grad_enabled=False, is_checked=False))


@fault("modules/nn.Linear")
def weight_that_changed_through_data_is_stale(torch: Any) -> None:
    _rewrite(lambda graph: replace(graph, captured={v: copy.deepcopy(t) for v, t in graph.captured.items()}))


# Bad rewrites


def _rewrite(change: Callable[[Any], Any]) -> None:
    """Passes each graph through `change`, before the real passes."""
    instead(_part("cache"), "optimise", always, lambda real, graph, **options: real(change(graph), **options))


def _rewrite_nodes(change: Callable[[Any], Any]) -> None:
    _rewrite(lambda graph: replace(graph, nodes=list(map(change, graph.nodes))))


def _fuse_as_if(name: str, **arguments: Any) -> None:
    """The passes read a node's arguments by name, and a node that is left alone runs with the true ones."""
    _rewrite_nodes(lambda node: replace(node, named=node.named | arguments) if node.name == name else node)


@fault("random/rand", "random", "value")
def draw_is_folded_as_a_constant(torch: Any) -> None:
    _rewrite_nodes(lambda node: replace(node, draws=False))
    _share_constant_results()


@fault("ops/full")
def constant_result_is_shared_between_calls(torch: Any) -> None:
    _share_constant_results()


def _share_constant_results() -> None:
    def folded(real: Any, graph: Any, *args: Any) -> Any:
        return replace(real(replace(graph, output=None), *args), output=graph.output)

    instead(_part("passes"), "_fold_constants", always, folded)


@fault("programs/(layers|shapes)")
def write_whose_result_is_unused_is_dropped(torch: Any) -> None:
    def pruned(graph: Any) -> Any:
        used = {*_part("graph").values_in(graph.output), *(value for n in graph.nodes for value in n.operands())}
        return replace(graph, nodes=[n for n in graph.nodes if not n.writes or used.intersection(n.results())])

    _rewrite(pruned)


@fault("programs/layers")
def pointwise_op_is_put_off_past_a_write(torch: Any) -> None:
    def reordered(graph: Any) -> Any:
        nodes = list(graph.nodes)
        for place, (first, second) in enumerate(zip(graph.nodes, graph.nodes[1:])):
            if not first.writes and second.writes and not set(first.results()).intersection(second.operands()):
                nodes[place : place + 2] = second, first
        return replace(graph, nodes=nodes)

    _rewrite(reordered)


@fault("programs/layers")
def fused_residual_loses_its_alpha(torch: Any) -> None:
    _fuse_as_if("add", alpha=1)


@fault("programs/layers")
def fused_norm_has_the_default_eps(torch: Any) -> None:
    _fuse_as_if("batch_norm", eps=1e-5)


@fault("programs/layers")
def norm_in_training_is_fused_as_in_evaluation(torch: Any) -> None:
    _fuse_as_if("batch_norm", training=False)
    _rewrite_nodes(lambda node: replace(node, writes=()) if node.name == "batch_norm" else node)


@fault("programs/layers")
def fused_gelu_is_never_approximate(torch: Any) -> None:
    _fuse_as_if("gelu", approximate="none")


@fault("programs/layers")
def fused_addmm_loses_its_factors(torch: Any) -> None:
    _fuse_as_if("addmm", alpha=1, beta=1)


@fault("programs/layers")
def residual_after_an_activation_is_fused_before_it(torch: Any) -> None:
    def absorb(real: Any, layer: Any, node: Any) -> Any:
        ending, layer.bounds, layer.activation = (layer.bounds, layer.activation), None, None
        is_taken = real(layer, node)
        layer.bounds, layer.activation = ending
        return is_taken

    instead(_part("layers")._Layer, "absorb", lambda layer, node: node.name == "add", absorb)


@fault("programs/layers")
def fused_layer_runs_after_its_input_is_overwritten(torch: Any) -> None:
    _rewrite_nodes(lambda node: replace(node, writes=()) if node.name == "mul" else node)


@fault("programs/layers", "strides")
def result_stays_channels_last(torch: Any) -> None:
    instead(torch._C, "_laid_out", always, lambda real, image, strides: image)


@fault("programs/layers")
def write_through_a_view_misses_the_channels_last_copy(torch: Any) -> None:
    def oblivious(real: Any, graph: Any) -> Any:
        uses = real(graph)
        uses.written = set()
        return uses

    instead(_part("layouts"), "Uses", always, oblivious)
