"""Counting the floating-point operations of products, convolutions and attention, forward and backward."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable
from typing import Any

import torchtwin as torch
from torchtwin import _C, Tensor
from torchtwin._transforms.flops import FORMULAS
from torchtwin._transforms.operators import OpOverloadPacket
from torchtwin.utils._python_dispatch import TorchDispatchMode
from torchtwin.utils._pytree import tree_leaves, tree_map_only

__all__ = ["FlopCounterMode", "flop_registry", "register_flop_formula"]

# By an operator of `torch.ops`, a function of the call's arguments and of `out_val`, its result.
flop_registry: dict[Any, Callable[..., int]] = {}


def _on_shapes(formula: Callable[..., int]) -> Callable[..., int]:
    if getattr(formula, "_get_raw", False):
        return formula

    def count(*args: Any, out_val: Any, **kwargs: Any) -> int:
        args, kwargs, shape = tree_map_only(Tensor, lambda tensor: tensor.shape, (args, kwargs, out_val))
        return formula(*args, out_shape=shape, **kwargs)

    return count


def _is_built_in(packet: OpOverloadPacket) -> bool:
    return packet.namespace in ("aten", "torchtwin") and packet.__name__ in FORMULAS


def register_flop_formula(targets: Any, get_raw: bool = False) -> Callable[[Any], Any]:
    """A decorator for a formula of the arguments' shapes and `out_shape`, or with `get_raw` of their values."""

    def register(formula: Any) -> Any:
        for target in targets if isinstance(targets, (list, tuple)) else [targets]:
            if not isinstance(target, OpOverloadPacket):
                raise ValueError(f"register_flop_formula: expected an op such as torch.ops.aten.sin, got {target!r}")
            if target in flop_registry or _is_built_in(target):
                raise RuntimeError(f"register_flop_formula: {target} has a formula already")
            flop_registry[target] = formula if get_raw else _on_shapes(formula)
        return formula

    return register


class _Modules:
    """Knows the names of the modules that are running, and in backward of those that made the running node."""

    def __init__(self) -> None:
        self.names: dict[int, str] = {}
        self.open: list[tuple[str, int]] = []  # a name, and the number of its first node
        self.behind: tuple[str, ...] = ()
        self.claimed: set[int] = set()
        hooks = torch.nn.modules.module
        self.handles = [
            hooks.register_module_forward_pre_hook(self.enter),
            hooks.register_module_forward_hook(self.leave, always_call=True),
        ]

    def current(self) -> list[str]:
        return [*dict.fromkeys(("Global", *self.behind, *(name for name, _ in self.open)))]

    def enter(self, module: Any, _: Any) -> None:
        if id(module) not in self.names:
            self.names.update((id(part), name) for name, part in module.named_modules(prefix=type(module).__name__))
        self.open.append((self.names[id(module)], _C.Node()._sequence_nr()))

    def leave(self, module: Any, _: Any, output: Any) -> None:
        names, first = tuple(name for name, _ in self.open), self.open.pop()[1]
        waiting, seen = [leaf.grad_fn for leaf in tree_leaves(output) if isinstance(leaf, Tensor)], set()
        while waiting:
            node = waiting.pop()
            if node is None or node._leaf is not None or node._sequence_nr() < first or node in seen:
                continue
            seen.add(node)
            waiting += [parent for parent, _ in node.next_functions]
            if node._sequence_nr() not in self.claimed:  # by a module inside this one
                self.claimed.add(node._sequence_nr())
                self.handles.append(node.register_prehook(functools.partial(self.go_behind, names)))
                self.handles.append(node.register_hook(functools.partial(self.go_behind, ())))

    def go_behind(self, names: tuple[str, ...], *_: Any) -> None:
        self.behind = names


def _scaled(count: int, total: int) -> str:
    """In a unit that leaves the total at least two digits."""
    power = max(0, min(4, (len(str(total)) - 2) // 3))
    return f"{count / 1000**power:.3f}{['', 'K', 'M', 'B', 'T'][power]}"


class FlopCounterMode(TorchDispatchMode):
    """Counts while entered, in all and for each module, and with `display` prints the table at the end."""

    def __init__(self, mods: Any = None, depth: int = 2, display: bool = True, custom_mapping: Any = None) -> None:
        """Modules are found as they run, so `mods` is not needed."""
        self.depth, self.display = depth, display
        self.flop_registry = flop_registry | {op: _on_shapes(f) for op, f in (custom_mapping or {}).items()}
        self.flop_counts: dict[str, dict[Any, int]] = collections.defaultdict(lambda: collections.defaultdict(int))

    def __enter__(self) -> FlopCounterMode:
        self.flop_counts.clear()
        self._modules = _Modules()
        super().__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        for handle in self._modules.handles:
            handle.remove()
        if self.display:
            print(self.get_table())

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, packet = func(*args, **kwargs), func.overloadpacket
        if packet in self.flop_registry:
            count = self.flop_registry[packet](*args, **kwargs, out_val=result)
        elif _is_built_in(packet):
            count = FORMULAS[packet.__name__](*args)
        else:
            return result
        for name in self._modules.current():
            self.flop_counts[name][packet] += count
        return result

    def get_total_flops(self) -> int:
        return sum(self.flop_counts["Global"].values())

    def get_flop_counts(self) -> dict[str, dict[Any, int]]:
        """By a module's dotted name, or "Global", and then by operator."""
        return {name: dict(counts) for name, counts in self.flop_counts.items()}

    def get_table(self, depth: int | None = None) -> str:
        """The modules down to this depth, each with its operators."""
        total, rows = self.get_total_flops(), [("Module", "FLOP", "% Total")]
        for name in sorted(self.flop_counts, key=lambda name: (name != "Global", name)):
            level, counts = 0 if name == "Global" else name.count(".") + 1, self.flop_counts[name]
            if level <= (self.depth if depth is None else depth):
                for label, count in [(name, sum(counts.values())), *((f" - {op}", n) for op, n in counts.items())]:
                    rows.append((" " * level + label, _scaled(count, total), f"{count / (total or 1):.2%}"))
        widths = [max(map(len, column)) for column in zip(*rows)]
        rows.insert(1, ("-" * widths[0], "-" * widths[1], "-" * widths[2]))
        return "\n".join(f"{a:{widths[0]}}  {b:>{widths[1]}}  {c:>{widths[2]}}" for a, b, c in rows)
