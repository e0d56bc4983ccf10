"""A call through torchtwin's `compile`, after other calls that a faulty guard would take it for.

The first call of a compiled function runs its Python, and so proves nothing about replays. Here each call is rehearsed
first. *Decoys* differ from it in one thing that must be guarded. The last rehearsal differs only in values, those of a
module's weights too, so the real call replays a graph that has never seen them. Native scripts hold this text.
"""

import contextlib
import importlib
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

torch: Any = importlib.import_module("torchtwin")

#: Of the `calls`, those that were `rehearsed` and `replayed`, and those in which loops were `fused`.
counts: Counter[str] = Counter()

# These make tensors from Python's data, read them, or drive autograd, and have nothing to compile.
EAGER = "tensor as_tensor asarray from_numpy requires_grad_ tolist item numpy stride size dim numel data_ptr"
EAGER += " untyped_storage storage_offset element_size is_floating_point is_complex is_contiguous __len__"
_LARGEST = 1 << 16  # With more elements a call gets no decoys.
_OTHER_NUMBERS: dict[type, Callable[[Any], Any]] = {
    bool: lambda flag: not flag,
    float: lambda number: number * 0.5 + 0.125,
    int: lambda number: number + (1 if number < 1 else -1),
}
_OTHER_DTYPES = {"float32": "float64", "float64": "float32", "float16": "float32", "bfloat16": "float32"}
_OTHER_DTYPES |= {"int64": "int32", "int32": "int64", "complex64": "complex128", "complex128": "complex64"}


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(_mapped(function, item) for item in value)
    return {key: _mapped(function, item) for key, item in value.items()} if type(value) is dict else function(value)


def _leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    _mapped(found.append, value)
    return found


def _is_copyable(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        is_lazy = value.is_conj() or value.is_neg() or value.is_meta or value.is_quantized or value.is_inference()
        return type(value) in (torch.Tensor, torch.nn.Parameter) and value.layout is torch.strided and not is_lazy
    plain = torch.dtype, torch.device, torch.layout, torch.memory_format, torch.Size
    return value is None or value is ... or isinstance(value, (int, float, complex, str, slice, *plain))


def _disturbed(values: Any) -> Any:
    """Other values in the same range. Integers stay, since they may be indices or sizes."""
    return values.flip(0) * 0.75 if values.is_floating_point() or values.is_complex() else values.clone()


def _copies(arguments: Any, change: Callable[[Any], Any] = torch.Tensor.clone) -> Any:
    """Arguments that look the same, and share memory in the same way, on changed copies of their storages."""
    storages: dict[Any, Any] = {}
    tensors: dict[int, Any] = {}

    def copy(x: Any) -> Any:
        if isinstance(x, torch.Tensor) and id(x) not in tensors:
            key = id(x.untyped_storage()), x.dtype, x.requires_grad, x.is_leaf
            if key not in storages:
                flat = change(torch.empty(0, dtype=x.dtype).set_(x.untyped_storage()))
                storages[key] = flat if x.is_leaf else flat.requires_grad_().clone()
            view = storages[key].as_strided(x.shape, x.stride(), x.storage_offset())
            if x.is_leaf:
                is_parameter = type(x) is torch.nn.Parameter
                view = type(x)(view, x.requires_grad) if is_parameter else view.detach().requires_grad_(x.requires_grad)
            tensors[id(x)] = view
        return tensors.get(id(x), x)

    with torch.enable_grad():
        return _mapped(copy, arguments)


def _each_tensor(arguments: Any, change: Callable[[Any], Any]) -> Any:
    def changed(x: Any) -> Any:
        return change(x.detach()).requires_grad_(x.requires_grad) if isinstance(x, torch.Tensor) else x

    return _mapped(changed, _copies(arguments))


def _with_larger_batch(arguments: Any) -> Any:
    """The first tensor, twice as long."""
    first = next(leaf for leaf in _leaves(arguments) if isinstance(leaf, torch.Tensor))
    longer = torch.stack([first.detach()] * 2).flatten(0, min(first.ndim, 1)).requires_grad_(first.requires_grad)
    return _mapped(lambda leaf: longer if leaf is first else leaf, arguments)


def _with_repeats(arguments: Any) -> Any:
    """One tensor in the place of all those that look like it."""
    first: dict[Any, Any] = {}

    def repeated(x: Any) -> Any:
        is_tensor = isinstance(x, torch.Tensor)
        return first.setdefault((x.dtype, x.shape, x.stride(), x.requires_grad), x) if is_tensor else x

    return _mapped(repeated, arguments)


def _other_number(kind: Any, value: Any) -> Any:
    return _OTHER_NUMBERS[kind](value) if type(value) is kind else value


def _other_dtype(x: Any) -> Any:
    return x.to(getattr(torch, _OTHER_DTYPES.get(name := str(x.dtype).rpartition(".")[2], name)))


def _other_strides(x: Any) -> Any:
    return x.contiguous() if not x.is_contiguous() or x.ndim < 2 else x.mT.contiguous().mT


@contextlib.contextmanager
def _other_attributes(modules: list[Any], kind: type) -> Iterator[None]:
    before = [
        (module, name, value) for module in modules for name, value in vars(module).items() if type(value) is kind
    ]
    for module, name, value in before:
        vars(module)[name] = _other_number(kind, value)
    try:
        yield
    finally:
        for module, name, value in before:
            vars(module)[name] = value


def _decoys(arguments: Any, modules: list[Any]) -> Iterator[tuple[Any, Any]]:
    """Each as its arguments, and the context in which it is called."""
    plain, leaves = contextlib.nullcontext(), _leaves(arguments)
    if any(isinstance(leaf, torch.Tensor) for leaf in leaves):
        yield _with_larger_batch(_copies(arguments)), plain
        for change in (_other_dtype, _other_strides):
            yield _each_tensor(arguments, change), plain
    if len({id(leaf) for leaf in leaves if isinstance(leaf, torch.Tensor)}) > 1:
        yield _with_repeats(_copies(arguments)), plain
    for kind in (bool, float, int):
        if kind in map(type, leaves):
            yield _mapped(partial(_other_number, kind), _copies(arguments)), plain
    if modules or any(getattr(leaf, "requires_grad", False) for leaf in leaves):
        yield _copies(arguments), (torch.no_grad() if torch.is_grad_enabled() else torch.enable_grad())
    for kind in (bool, float) if modules else ():
        yield _copies(arguments), _other_attributes(modules, kind)


def _rehearse(compiled: Any, arguments: Any, context: Any) -> bool:
    stream = torch.get_rng_state()
    try:
        with warnings.catch_warnings(), context:
            warnings.simplefilter("ignore")
            # Left to itself, it would record only the first few kinds of call.
            compiled._recorder.pacing, compiled._patience = type(compiled._recorder.pacing)(False), 0
            results = compiled(*arguments[0], **arguments[1])
        # A caller may write to what it was given, so no later call may hand out the same memory.
        for result in _leaves(results):
            if isinstance(result, torch.Tensor) and _is_copyable(result):
                result.untyped_storage().fill_(1)
    except Exception:
        return False
    finally:
        torch.set_rng_state(stream)
    return True


def _has_hooks(module: Any) -> bool:
    return any(table for name, table in vars(module).items() if name.endswith("_hooks") and "state_dict" not in name)


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`function(*args, **kwargs)`, compiled. It is not rehearsed where that could have lasting effects."""
    compiled = torch.compile(lambda *args, **kwargs: function(*args, **kwargs), recompile_limit=16)
    arguments, modules = (args, kwargs), list(function.modules()) if isinstance(function, torch.nn.Module) else []
    state = [t for module in modules for t in (*module.parameters(False), *module.buffers(False))]
    leaves = [*_leaves(arguments), *state]
    is_own = all(type(module).__module__.startswith("torchtwin") and not _has_hooks(module) for module in modules)
    counts["calls"] += 1
    if is_own and all(map(_is_copyable, leaves)) and not torch._C._is_transforming():
        counts["rehearsed"] += 1
        kept = [t.data.clone() for t in state]

        def set_state(change: Callable[[Any], Any]) -> None:
            for tensor, values in zip(state, kept):
                tensor.data.copy_(change(values.flatten()).view(values.shape))

        if sum(leaf.numel() for leaf in leaves if isinstance(leaf, torch.Tensor)) <= _LARGEST:
            # A decoy may turn out to be the same kind of call, so it too must not see the real values.
            for decoy in _decoys(_copies(arguments, _disturbed), modules):
                set_state(_disturbed)
                _rehearse(compiled, *decoy)
        for change in (_disturbed, torch.Tensor.clone):  # Some ops refuse other values.
            set_state(change)
            # Twice, so that a replay's results are overwritten too.
            if all(_rehearse(compiled, _copies(arguments, change), contextlib.nullcontext()) for _ in range(2)):
                break
        set_state(torch.Tensor.clone)
    replays, python_calls, loops = compiled._replays, compiled._python_calls, torch._C._deferral_counts()[0]
    before = sum(replay.calls for replay in replays)
    result = compiled(*args, **kwargs)
    counts["replayed"] += sum(replay.calls for replay in replays) > before and compiled._python_calls == python_calls
    counts["fused"] += torch._C._deferral_counts()[0] > loops
    return result


def is_compiled(function: Any) -> bool:
    name = getattr(function, "__name__", "")
    is_op = isinstance(function, torch._C.Function | torch._C.Method) and name not in EAGER.split()
    return is_op or isinstance(function, torch.nn.Module)


class _Rehearsing(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # The method `as_strided` lays a script's inputs out.
        is_eager = not is_compiled(op) or op is torch.Tensor.as_strided
        return op(*args, **kwargs or {}) if is_eager else call(op, *args, **kwargs or {})


def fuse_everything() -> None:
    """Tensors in cases are small, and would otherwise not be worth fusing."""
    torch._C._set_fusion_threshold(1)


def compile_everything() -> Any:
    """For a finding's script: torchtwin, with every op and every outermost module called as `call` does."""
    mode, usual = _Rehearsing().__enter__(), torch.nn.Module.__call__

    def outermost(module: Any, *args: Any, **kwargs: Any) -> Any:
        mode.__exit__()
        torch.nn.Module.__call__ = usual
        try:
            return call(module, *args, **kwargs)
        finally:
            torch.nn.Module.__call__ = outermost
            mode.__enter__()

    torch.nn.Module.__call__ = outermost
    fuse_everything()
    return torch
