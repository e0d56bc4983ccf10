"""Our ops as calls of ATen's operators. Most have the same name and arguments; the others have a function here.

Such a function takes the op's arguments by name, as literals and `Term`s. `jit.load` finds every operator here.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any

import torchtwin

from ._codes import BAG_MODES, LOSSES, REDUCTIONS
from ._operators import takes_pythons_arguments
from ._recording import Call
from ._terms import Term, as_tensor, integer, integers, is_tensor, literal, op, real, unsaveable

_Spelling = Callable[..., Term]
_SPELLINGS: dict[str, _Spelling] = {}
_CASTS = "float double half bfloat16 long int short bool cfloat cdouble"
_COPIED_VIEWS = "alias diagonal expand permute split_with_sizes squeeze t transpose unbind unfold unsqueeze view"


def _spells(names: str) -> Callable[[_Spelling], _Spelling]:
    """A spelling that has a parameter `name` is told the op's, with an underscore if it works in place."""

    def register(spelling: _Spelling) -> _Spelling:
        _SPELLINGS.update(dict.fromkeys(names.split(), spelling))
        return spelling

    return register


def _coerced(kind: str, value: Any) -> Any:
    if value is None:
        return None
    if kind == "Ints":
        return integers(value)
    if kind == "Floats":
        return [real(item) for item in (value if isinstance(value, tuple | list) else [value])]
    if kind == "Number" and is_tensor(value):
        return op("item", value)
    return integer(value) if kind == "int" else real(value) if kind == "float" else value


def spell(call: Call, arguments: dict[str, Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Term:
    """The expression for a call. `args` and `kwargs` are as they were given, and `arguments` as they were bound."""
    stem = call.name.removeprefix("nn.functional.").removeprefix("Tensor.").replace(".", "_")
    name = stem + "_" * call.is_inplace
    named = {key: _coerced(call.kinds[key], value) for key, value in arguments.items()}
    extra = {key: value for key, value in kwargs.items() if key in ("out", "requires_grad", "layout") and value}
    if extra.get("layout") is torchtwin.strided:
        del extra["layout"]
    if extra or named.get("generator") is not None:
        raise unsaveable(f"{name} with {next(iter(extra), 'generator')}=")
    if stem in LOSSES:
        named["reduction"] = _reduction(named.get("size_average"), named.get("reduce"), named["reduction"])
        return op(stem, *(named[key] for key in LOSSES[stem].split()))
    if (spelling := _SPELLINGS.get(stem)) is not None:
        told = {"name": name} if "name" in inspect.signature(spelling).parameters else {}
        if named:
            return spelling(
                *list(named.values())[: call.positional], **dict(list(named.items())[call.positional :]), **told
            )
        return spelling(*args, **kwargs, **told)
    if not named or not takes_pythons_arguments(name):
        raise unsaveable(f"the op {name}")
    return _as_it_is(name, call, named)


def _as_it_is(name: str, call: Call, named: dict[str, Any]) -> Term:
    """Arguments that have their defaults are left out, and those after such a gap go by name."""
    if named.pop("inplace", False):
        name += "_"
    first, *_ = named
    if call.kinds[first] == "Operand" and not is_tensor(named[first]):
        named[first] = as_tensor(named[first], next((value for value in named.values() if is_tensor(value)), None))
    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    for place, (key, value) in enumerate(named.items()):
        if key in call.defaults and _is_default(value, _coerced(call.kinds[key], call.defaults[key]), key):
            continue
        if place == len(args) and place < call.positional:
            args.append(value)
        else:
            kwargs[key] = value
    return op(name, *args, **kwargs)


def _is_default(value: Any, default: Any, key: str) -> bool:
    return type(value) is type(default) and value == default and not (key in ("dim", "dims") and value is not None)


# Arithmetic


@_spells("_rpow")
def _rpow(input: Term, other: Any) -> Term:
    return op("pow", other, input)


@_spells("__rdiv__")
def _rdiv(input: Term, other: Any) -> Term:
    return op("mul", op("reciprocal", input), other)


@_spells("__rfloordiv__ __rmod__ _rmod")
def _reflected(input: Term, other: Any, name: str) -> Term:
    return op("floor_divide" if "floor" in name else "remainder", as_tensor(other, input), input)


@_spells("__rmatmul__")
def _rmatmul(input: Term, other: Term) -> Term:
    return op("matmul", other, input)


@_spells("__pos__ positive")
def _positive(input: Term) -> Term:
    return input


@_spells("norm")
def _norm(input: Term, p: Any, dim: Any, keepdim: bool, out: Any, dtype: Any) -> Term:
    if out is not None:
        raise unsaveable("norm with out=")
    if p == "nuc":
        return op("linalg_matrix_norm", input, p, integers((-2, -1) if dim is None else dim), keepdim, dtype=dtype)
    return op("linalg_vector_norm", input, 2 if p in ("fro", None) else p, dim, keepdim, dtype=dtype)


@_spells("std var std_mean var_mean")
def _spread(input: Term, *rest: Any, name: str, **named: Any) -> Term:
    if len(rest) == 1 and isinstance(rest[0], bool):
        return op(name, input, *rest)
    return op(name, input, *rest, **{key: value for key, value in named.items() if value is not None})


@_spells("sort argsort")
def _sort(input: Term, dim: Any, descending: bool, stable: Any = None, *, name: str) -> Term:
    return op(name, input, stable=True, dim=dim, descending=descending) if stable else op(name, input, dim, descending)


@_spells("unique")
def _unique(input: Term, sorted: bool, inverse: bool, counts: bool, dim: Any) -> Term:
    found = (
        op("_unique2", input, sorted, True, True) if dim is None else op("unique_dim", input, dim, sorted, True, True)
    )
    return _asked_for(found, inverse, counts)


@_spells("unique_consecutive")
def _unique_consecutive(input: Term, inverse: bool, counts: bool, dim: Any) -> Term:
    return _asked_for(op("unique_consecutive", input, True, True, dim), inverse, counts)


def _asked_for(triple: Term, inverse: bool, counts: bool) -> Term:
    """ATen gives the values, the inverse and the counts, whichever were asked for."""
    parts = [f"({triple})[{place}]" for place, is_wanted in enumerate((True, inverse, counts)) if is_wanted]
    return Term(f"({', '.join(parts)})")


@_spells("cdist")
def _cdist(x1: Term, x2: Term, p: float, compute_mode: str) -> Term:
    return op("cdist", x1, x2, p)  # The mode only chooses how the same distances are computed.


@_spells("nonzero")
def _nonzero(input: Term, as_tuple: bool = False) -> Term:
    return op("where" if as_tuple else "nonzero", input)


@_spells("atleast_1d atleast_2d atleast_3d")
def _at_least(*tensors: Any, name: str) -> Term:
    return op(name, tensors[0] if len(tensors) == 1 else tensors)


@_spells("einsum")
def _einsum(equation: Any, *operands: Any) -> Term:
    if isinstance(equation, Term):
        raise unsaveable("einsum with lists for subscripts")
    return op("einsum", equation, _spread_out(operands))


@_spells("tensordot")
def _tensordot(a: Term, b: Term, dims: Any) -> Term:
    if isinstance(dims, Term):
        raise unsaveable("tensordot with a tensor for dims")
    first, second = (list(range(-dims, 0)), list(range(dims))) if isinstance(dims, int) else map(integers, dims)
    return op("tensordot", a, b, first, second)


@_spells("meshgrid")
def _meshgrid(*tensors: Any, indexing: str | None = None) -> Term:
    return op("meshgrid", _spread_out(tensors), indexing=indexing or "ij")


@_spells("broadcast_tensors block_diag cartesian_prod")
def _of_a_list(*tensors: Any, name: str) -> Term:
    return op(name, _spread_out(tensors))


@_spells("stft")
def _stft(*args: Any) -> Term:
    return op("stft", *args)  # With fewer arguments PyTorch would take the overload that does not pad.


def _spread_out(tensors: tuple[Any, ...]) -> Any:
    return tensors[0] if isinstance(tensors[0], tuple | list) else tensors


# Making and converting tensors


@_spells("arange")
def _arange(*bounds: Any, dtype: Any) -> Term:
    return op("arange", *bounds, dtype=dtype)


@_spells("randint")
def _randint(*args: Any, dtype: Any, generator: None = None) -> Term:
    return op("randint", *args[:-1], integers(args[-1]), dtype=dtype or torchtwin.int64)


@_spells("tensor as_tensor")
def _tensor(data: Any, dtype: Any = None, device: Any = None, *, name: str) -> Term:
    if is_tensor(data):
        source = op("detach", data) if name == "tensor" else data
        return op("to", source, dtype or data.dtype, False, name == "tensor")
    if isinstance(data, tuple | list):
        return op("stack", [_tensor(item, dtype or _widest(data), name="tensor") for item in data])
    return op("scalar_tensor", data, dtype=dtype or _widest(data))


def _widest(data: Any) -> Any:
    def example(item: Any) -> Any:
        if isinstance(item, tuple | list):
            return list(map(example, item))
        return torchtwin.ones((), dtype=item.dtype) if is_tensor(item) else 1 if isinstance(item, Term) else item

    return torchtwin.tensor(example(data)).dtype


@_spells(f"{_CASTS} byte char chalf")
def _cast(input: Term, memory_format: Any, name: str) -> Term:
    dtype = getattr(torchtwin, {"byte": "uint8", "char": "int8", "chalf": "complex32"}.get(name, name))
    return op("to", input, dtype, False, False, None if memory_format is torchtwin.preserve_format else memory_format)


@_spells("to")
def _to(input: Term, *args: Any, copy: bool = False, memory_format: Any = None, **named: Any) -> Term:
    given = (*args, *named.values())
    flags = [value for value in args if isinstance(value, bool)]
    copy = copy or flags[1:] == [True]
    dtype = next((value for value in given if is_tensor(value) or isinstance(value, torchtwin.dtype)), None)
    if dtype is None and not copy and memory_format is None:
        return input
    return op("to", input, dtype or Term(f"ops.prim.dtype({input})"), False, copy, memory_format)


# Indexing


def _narrowed(input: Term, index: Any) -> tuple[Term, list[Any]]:
    """The view that the basic parts of an index give, and by dimension of that view the tensors among them."""
    parts = list(index) if isinstance(index, tuple) else [index]
    parts = [_tensor(part, name="tensor") if isinstance(part, list | tuple) else part for part in parts]
    if any(isinstance(part, bool) for part in parts):
        raise unsaveable("a Python bool as an index")

    def width(part: Any) -> int:
        is_mask = is_tensor(part) and part.dtype in (torchtwin.bool, torchtwin.uint8)
        return 0 if part is None or part is ... else part.ndim if is_mask else 1

    view, dim, tensors = input, 0, list[Any]()
    for part in parts:
        if part is ...:
            skipped = input.ndim - sum(map(width, parts))
            dim, tensors = dim + skipped, tensors + [None] * skipped
        elif part is None:
            view, dim, tensors = op("unsqueeze", view, dim), dim + 1, [*tensors, None]
        elif isinstance(part, slice):
            if (part.start, part.stop, part.step) != (None, None, None):
                view = op("slice", view, dim, integer(part.start), integer(part.stop), integer(part.step or 1))
            dim, tensors = dim + 1, [*tensors, None]
        elif (is_tensor(part) and (part.ndim or not width(part))) or (
            isinstance(part, Term) and part.startswith("torch.stack")
        ):
            dim, tensors = dim + width(part), [*tensors, part]
        else:
            view = op("select", view, dim, integer(part))
    while tensors and tensors[-1] is None:
        tensors.pop()
    return view, tensors


def _optional_tensors(tensors: list[Any]) -> Term:
    return Term(f"annotate(List[Optional[Tensor]], {literal(tensors)})")


@_spells("__getitem__")
def _get_item(input: Term, index: Any) -> Term:
    view, tensors = _narrowed(input, index)
    return op("index", view, _optional_tensors(tensors)) if tensors else op("alias", view) if view is input else view


@_spells("__setitem__")
def _set_item(input: Term, index: Any, value: Any) -> Term:
    view, tensors = _narrowed(input, index)
    if tensors:
        values = op("to", value, input.dtype) if is_tensor(value) else op("scalar_tensor", value, dtype=input.dtype)
        return op("index_put_", view, _optional_tensors(tensors), values)
    if not is_tensor(value):
        return op("fill_", view, value)
    # An assigned tensor may have more dimensions than its place, if the first ones are 1.
    place = torchtwin.empty((1,) * input.ndim)[_first_elements(index)].ndim
    for _ in range(value.ndim - place):
        value = op("squeeze", value, 0)
    return op("copy_", view, value)


def _first_elements(index: Any) -> Any:
    parts = index if isinstance(index, tuple) else (index,)
    return tuple(part if part is None or part is ... else slice(1) if isinstance(part, slice) else 0 for part in parts)


@_spells("index_put")
def _index_put(input: Term, indices: Any, values: Term, accumulate: bool, name: str) -> Term:
    return op(name, input, _optional_tensors(list(indices)), values, accumulate)


@_spells(" ".join(f"{view}_copy" for view in _COPIED_VIEWS.split()))
def _copy_of_a_view(*args: Any, name: str, **named: Any) -> Term:
    return op(name, *args, **named)


@_spells("squeeze")
def _squeeze(input: Term, *dims: Any, name: str) -> Term:
    return op(name, input, *dims)


# Layers


@_spells("conv1d conv2d conv3d")
def _convolution(
    input: Term, weight: Term, bias: Any, stride: Any, padding: Any, dilation: Any, groups: Any, name: str
) -> Term:
    rank = int(name[-2])
    padding = padding if isinstance(padding, str) else integers(padding, rank)
    return op(name, input, weight, bias, integers(stride, rank), padding, integers(dilation, rank), groups)


@_spells("conv_transpose1d conv_transpose2d conv_transpose3d")
def _transposed(input: Term, weight: Term, bias: Any, *settings: Any, name: str) -> Term:
    return op(name, input, weight, bias, *(integers(s, int(name[-2])) if isinstance(s, list) else s for s in settings))


@_spells("avg_pool1d avg_pool2d avg_pool3d")
def _average_pool(input: Term, kernel: Any, stride: Any, padding: Any, *rest: Any, name: str) -> Term:
    return op(name, input, *(integers(sizes, int(name[-2])) for sizes in (kernel, stride or kernel, padding)), *rest)


@_spells(" ".join(f"max_pool{rank}d{suffix}" for rank in "123" for suffix in ("", "_with_indices")))
def _max_pool(input: Term, kernel: Any, stride: Any, padding: Any, dilation: Any, *flags: bool, name: str) -> Term:
    sizes = (integers(part, int(name[8])) for part in (kernel, stride or kernel, padding, dilation))
    return op(name[:10] + "_with_indices" * (flags[1] or "with" in name), input, *sizes, flags[0])


@_spells(" ".join(f"adaptive_{kind}_pool{rank}d" for rank in "123" for kind in ("avg", "max")))
def _adaptive_pool(input: Term, size: Any, return_indices: bool = False, *, name: str) -> Term:
    rank = int(name[-2])
    sizes = [op("size", input, dim - rank) if n is None else n for dim, n in enumerate(integers(size, rank))]
    pooled = op(name, input, sizes)
    return pooled if return_indices or "avg" in name else Term(f"({pooled})[0]")


@_spells("batch_norm instance_norm")
def _running_norm(input: Term, mean: Any, var: Any, weight: Any, bias: Any, *settings: Any, name: str) -> Term:
    return op(name, input, weight, bias, mean, var, *settings, False)


@_spells("layer_norm group_norm")
def _norm_layer(*args: Any, name: str) -> Term:
    return op(name, *args, False)


@_spells("normalize")
def _normalize(input: Term, p: Any, dim: Any, eps: float, out: Any) -> Term:
    return op(
        "div", input, op("clamp_min", _norm(input, p, None if dim is None else integers(dim), True, out, None), eps)
    )


@_spells("dropout alpha_dropout feature_alpha_dropout dropout2d dropout3d dropout1d")
def _dropout(input: Term, p: float, training: bool, inplace: bool = False, *, name: str) -> Term:
    if not training:
        return input
    if name[-1] == "d":
        if input.ndim != int(name[-2]) + 2:
            raise unsaveable(f"{name} without a batch dimension")
        name = "feature_dropout"
    return op(name + "_" * bool(inplace), input, p, True)


@_spells("softmax log_softmax softmin")
def _softmax(input: Term, dim: Any, *rest: Any, name: str, dtype: Any = None) -> Term:
    dim = int(input.ndim not in (0, 1, 3)) if dim is None else dim
    if name == "softmin":
        name, input = "softmax", op("neg", input)
    return op(name, input, dim, next((value for value in (*rest, dtype) if isinstance(value, torchtwin.dtype)), None))


@_spells("logsigmoid")
def _log_sigmoid(input: Term) -> Term:
    return op("log_sigmoid", input)


@_spells("elu _elu _hardtanh _leaky_relu threshold")
def _activation(input: Term, *settings: Any, name: str) -> Term:
    has_flag = name in ("elu", "threshold") and len(settings) == {"elu": 2, "threshold": 3}[name]
    return op(name.lstrip("_") + "_" * bool(has_flag and settings[-1]), input, *settings[: len(settings) - has_flag])


@_spells("softsign")
def _softsign(input: Term) -> Term:
    return op("div", input, op("add", op("abs", input), 1))


@_spells("tanhshrink")
def _tanhshrink(input: Term) -> Term:
    return op("sub", input, op("tanh", input))


@_spells("embedding")
def _embedding(input: Term, weight: Term, padding: Any, max_norm: Any, _: Any, *flags: bool) -> Term:
    if max_norm is not None:
        raise unsaveable("embedding with max_norm")
    row = -1 if padding is None else op("add", op("size", weight, 0), padding) if padding < 0 else padding
    return op("embedding", weight, input, row, *flags)


@_spells("embedding_bag")
def _embedding_bag(input: Term, weight: Term, offsets: Any, max_norm: Any, _: Any, *options: Any) -> Term:
    by_frequency, mode, sparse, weights, has_last, padding = options
    if max_norm is not None:
        raise unsaveable("embedding_bag with max_norm")
    if input.dtype.is_floating_point:  # The old order of the arguments.
        input, weight = weight, input
    if input.ndim == 2:  # Each row is a bag.
        offsets = op("arange", 0, op("numel", input), op("size", input, 1), dtype=input.dtype)
        input, weights, has_last = op("flatten", input), weights and op("flatten", weights), False
    options = by_frequency, BAG_MODES.index(mode), sparse, weights, has_last, padding
    return Term(f"({op('embedding_bag', weight, input, offsets, *options)})[0]")


@_spells("local_response_norm")
def _local_response_norm(input: Term, size: int, alpha: float, beta: float, k: float) -> Term:
    squares = op("flatten", op("unsqueeze", op("mul", input, input), 1), 3)
    means = op("avg_pool2d", op("constant_pad_nd", squares, [0, 0, size // 2, (size - 1) // 2]), [size, 1], [1, 1])
    return op("div", input, op("pow", op("add", op("mul", op("reshape_as", means, input), alpha), k), beta))


@_spells("lp_pool1d lp_pool2d lp_pool3d")
def _power_pool(input: Term, power: Any, kernel: Any, stride: Any, ceil_mode: bool, name: str) -> Term:
    if math.isinf(power):
        raise unsaveable(f"{name} with an infinite norm")
    pooled = _average_pool(op("pow", input, power), kernel, stride, [0], ceil_mode, name=f"avg_pool{name[-2:]}")
    for size in integers(kernel, int(name[-2])):
        pooled = op("mul", pooled, size)
    return op("pow", pooled, 1 / power)


@_spells("affine_grid")
def _affine_grid(theta: Term, size: Any, corners: Any) -> Term:
    return op("affine_grid_generator", theta, size, bool(corners))


@_spells("pad")
def _pad(input: Term, pad: Any, mode: str, value: Any) -> Term:
    return op("pad", input, pad, mode, value if mode == "constant" else None)


@_spells("constant_pad_nd")
def _constant_pad(*args: Any) -> Term:
    return op("constant_pad_nd", *args)


@_spells("unfold")
def _unfold(input: Term, *settings: Any) -> Term:
    if len(settings) == 3:  # the tensor's method
        return op("unfold", input, *settings)
    return op("im2col", input, *(integers(setting, 2) for setting in settings))


@_spells("fold")
def _fold(input: Term, *settings: Any) -> Term:
    return op("col2im", input, *(integers(setting, 2) for setting in settings))


@_spells("interpolate upsample")
def _interpolate(
    input: Term, size: Any, scale: Any, mode: str, corners: Any, recomputes: Any = None, antialias: bool = False
) -> Term:
    rank = input.ndim - 2
    sizes = None if size is None else integers(size, rank)
    scales = (
        None if scale is None else [real(s) for s in (scale if isinstance(scale, tuple | list) else [scale] * rank)]
    )
    if scales is not None and (recomputes or mode == "area"):
        scaled = (op("mul", real(op("size", input, dim + 2)), factor) for dim, factor in enumerate(scales))
        sizes, scales = [Term(f"int({length})") for length in scaled], None
    if mode == "area":
        return op(f"adaptive_avg_pool{rank}d", input, sizes)
    if mode.startswith("nearest"):
        return op(
            f"upsample_nearest{rank}d" if mode == "nearest" else f"_upsample_nearest_exact{rank}d", input, sizes, scales
        )
    if mode == "lanczos":
        raise unsaveable("interpolate with mode='lanczos'")
    return op(f"_upsample_{mode}2d_aa" if antialias else f"upsample_{mode}{rank}d", input, sizes, bool(corners), scales)


@_spells("upsample_nearest upsample_bilinear")
def _old_upsample(input: Term, size: Any, scale: Any, name: str) -> Term:
    return _interpolate(input, size, scale, name.partition("_")[2], True)


@_spells("grid_sample")
def _grid_sample(input: Term, grid: Term, mode: str, padding: str, corners: Any) -> Term:
    codes = ("bilinear", "nearest", "bicubic").index(mode), ("zeros", "border", "reflection").index(padding)
    return op("grid_sampler", input, grid, *codes, bool(corners))


@_spells("lstm gru rnn_tanh rnn_relu lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell")
def _recurrent(*args: Any, name: str) -> Term:
    return op(name, *args)


def _reduction(size_average: Any, reduce: Any, reduction: str, weight: Any = None) -> int:
    if size_average is not None or reduce is not None or weight is not None:
        raise unsaveable("a loss with size_average, reduce or a weight for each element")
    return REDUCTIONS.index(reduction)


@_spells("l1_loss mse_loss")
def _plain_loss(input: Term, target: Term, *options: Any, name: str) -> Term:
    return op(name, input, target, _reduction(*options))


@_spells("smooth_l1_loss")
def _smooth_l1(input: Term, target: Term, *options: Any) -> Term:
    return op("smooth_l1_loss", input, target, _reduction(*options[:3]), options[3])


@_spells("kl_div")
def _kl_div(input: Term, target: Term, average: Any, reduce: Any, reduction: str, log_target: bool) -> Term:
    by_batch = reduction == "batchmean"
    loss = op(
        "kl_div", input, target, _reduction(average, reduce, "sum" if by_batch else reduction), log_target=log_target
    )
    return op("div", loss, op("size", input, 0)) if by_batch and input.ndim else loss


@_spells("huber_loss")
def _huber(input: Term, target: Term, reduction: str, delta: float, weight: Any) -> Term:
    return op("huber_loss", input, target, _reduction(None, None, reduction, weight), delta)


@_spells("cross_entropy nll_loss")
def _class_loss(input: Term, target: Term, weight: Any, average: Any, ignored: int, *rest: Any, name: str) -> Term:
    aten = "nll_loss_nd" if name == "nll_loss" else "cross_entropy_loss"
    return op(aten, input, target, weight, _reduction(average, *rest[:2]), ignored, *rest[2:])


@_spells("binary_cross_entropy binary_cross_entropy_with_logits")
def _binary_loss(input: Term, target: Term, weight: Any, *rest: Any, name: str) -> Term:
    return op(name, input, target, weight, *rest[3:], _reduction(*rest[:3]))
