"""Selective checkpointing: the first run keeps the results of some ops, and the second reuses them."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Callable
from typing import Any

import torchtwin as torch
from torchtwin import _C, Tensor
from torchtwin._transforms.operators import OpOverload
from torchtwin.utils._python_dispatch import TorchDispatchMode
from torchtwin.utils._pytree import tree_leaves, tree_map_only


class CheckpointPolicy(enum.Enum):
    """What to do with an op's result. Nothing overrides a preference here, and offloading to the CPU is saving."""

    MUST_SAVE = 0
    PREFER_SAVE = 1
    MUST_RECOMPUTE = 2
    PREFER_RECOMPUTE = 3
    MUST_CPU_OFFLOAD = 4
    PREFER_CPU_OFFLOAD = 5


class SelectiveCheckpointContext:
    """A policy's first argument. The policy is asked in the first run, once the op has given `op_output`."""

    def __init__(self, *, is_recompute: bool, op_output: Any = None) -> None:
        self.is_recompute, self.op_output = is_recompute, op_output


class _Result:
    """What one call gave, and how it moved the random stream."""

    def __init__(self, value: Any, stream: Tensor) -> None:
        self.value = tree_map_only(Tensor, _C._detach, value)
        self.versions = self.present_versions()
        after = torch.get_rng_state()
        self.draws = None if after.equal(stream) else (stream, after)

    def present_versions(self) -> list[int]:
        return [leaf._version for leaf in tree_leaves(self.value) if isinstance(leaf, Tensor)]


class _Run(TorchDispatchMode):
    """Tells calls apart by their op, and by how often that has been called before."""

    def __init__(self, kept: dict[tuple[OpOverload, int], _Result | None]) -> None:
        self.kept = kept

    def __enter__(self) -> Any:
        self.calls: Counter[OpOverload] = Counter()
        return super().__enter__()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # Saving for backward detaches tensors, and differently in the two runs.
        if func._opname == "detach":
            return func(*args, **kwargs or {})
        self.calls[func] += 1
        return self.run((func, self.calls[func]), func, args, kwargs or {})

    def run(self, key: tuple[OpOverload, int], func: OpOverload, args: Any, kwargs: Any) -> Any:
        raise NotImplementedError


class _FirstRun(_Run):
    policy: Callable[..., Any]

    def run(self, key: tuple[OpOverload, int], func: OpOverload, args: Any, kwargs: Any) -> Any:
        stream = torch.get_rng_state()
        result = func(*args, **kwargs)
        choice = self.policy(SelectiveCheckpointContext(is_recompute=False, op_output=result), func, *args, **kwargs)
        if not isinstance(choice, bool | CheckpointPolicy):
            raise TypeError(f"checkpoint: a policy must give a CheckpointPolicy or a bool, got {choice!r}")
        # A write must take place in the second run too.
        if not func._schema.is_mutable and (choice if isinstance(choice, bool) else "RECOMPUTE" not in choice.name):
            self.kept[key] = _Result(result, stream)
        return result


class _SecondRun(_Run):
    allows_writes: bool

    def run(self, key: tuple[OpOverload, int], func: OpOverload, args: Any, kwargs: Any) -> Any:
        if key not in self.kept:
            return func(*args, **kwargs)
        result, self.kept[key] = self.kept[key], None
        if result is None:
            raise RuntimeError("checkpoint: the results that a policy saved serve one backward pass, and are used up")
        if not self.allows_writes and result.present_versions() != result.versions:
            raise RuntimeError(f"checkpoint: the saved result of {func} was modified in place; do not save it")
        # Later ops that are computed again must draw what they drew before.
        if result.draws and torch.get_rng_state().equal(result.draws[0]):
            torch.set_rng_state(result.draws[1])
        return result.value


def create_selective_checkpoint_contexts(
    policy_fn_or_list: Callable[..., Any] | list[Any], allow_cache_entry_mutation: bool = False
) -> tuple[Any, Any]:
    """The two contexts that a `context_fn` gives, from a list of the ops to save or a `policy(ctx, op, *args)`."""
    kept: dict[tuple[OpOverload, int], _Result | None] = {}
    first, second = _FirstRun(kept), _SecondRun(kept)
    second.allows_writes = allow_cache_entry_mutation
    if isinstance(policy_fn_or_list, list):
        for op in policy_fn_or_list:
            if not isinstance(op, OpOverload):
                raise ValueError(f"checkpoint: expected overloads such as torch.ops.aten.mm.default, got {op!r}")
        first.policy = lambda ctx, op, /, *args, **kwargs: op in policy_fn_or_list
    elif callable(policy_fn_or_list):
        first.policy = policy_fn_or_list
    else:
        raise TypeError(f"checkpoint: expected a policy or a list of ops, got {type(policy_fn_or_list).__name__}")
    return first, second
