"""ATen's names for our ops: what `torch.ops.aten.NAME` runs, and the face that an op shows to `__torch_dispatch__`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torchtwin as torch
from torchtwin import _C, Tensor
from torchtwin._ops.nn.loss_reduction import MEAN
from torchtwin._transforms.described import Args, Op
from torchtwin._transforms.operators import OpOverload, OpOverloadPacket

Call = tuple[OpOverload, Args, dict[str, Any]]


def _to_copy(input: Tensor, *, dtype: Any = None, device: Any = None, memory_format: Any = None, **rest: Any) -> Any:
    if rest.get("layout") not in (None, input.layout) or rest.get("pin_memory"):
        raise NotImplementedError("_to_copy: it cannot change the layout, nor pin memory")
    return input.to(
        device or input.device, dtype or input.dtype, copy=True, memory_format=memory_format or torch.preserve_format
    )


def _slice(input: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> Tensor:
    return torch._slice(input, dim, start or 0, 2**63 - 1 if end is None else end, step)


def _softmax(function: Any, input: Tensor, dim: int, half_to_float: bool) -> Any:
    return function(input, dim, torch.float32 if half_to_float else None)


def _softmax_backward(grad: Tensor, output: Tensor, dim: int, input_dtype: Any) -> Tensor:
    return (output * (grad - (grad * output).sum(dim, True))).to(input_dtype)


def _mean_by_default(name: str, position: int, *args: Any, **kwargs: Any) -> Any:
    return getattr(torch, name)(*args, **kwargs if len(args) > position else {"reduction": MEAN} | kwargs)


# The position of `reduction` in the losses whose public function has another default for it.
_LOSSES = {"kl_div": 2, "hinge_embedding_loss": 3, "ctc_loss": 5, "triplet_margin_loss": 7}
_LOSSES |= dict.fromkeys(("binary_cross_entropy_with_logits", "cosine_embedding_loss", "margin_ranking_loss"), 4)
# Those that no public function spells with the same arguments.
_OWN_SPELLINGS: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(_mean_by_default, name, position) for name, position in _LOSSES.items()},
    "_local_scalar_dense": Tensor.item,
    "_log_softmax": functools.partial(_softmax, torch.log_softmax),
    "_softmax": functools.partial(_softmax, torch.softmax),
    "_softmax_backward_data": _softmax_backward,
    "_to_copy": _to_copy,
    "_unsafe_view": Tensor.view,
    "alias": Tensor._alias,
    "elu": torch._elu,
    "elu_": torch._elu_,
    "index": torch._index,
    "leaky_relu": torch._leaky_relu,
    "leaky_relu_": torch._leaky_relu_,
    "lift_fresh": lambda input: input,
    "log_sigmoid": _C._registry()["nn.functional.logsigmoid"],
    "slice": _slice,
    "sym_numel": Tensor.numel,
    "sym_size": Tensor.size,
    "sym_stride": Tensor.stride,
    "sigmoid_backward": lambda grad, output: grad * ((1 - output) * output).conj(),
    "tanh_backward": lambda grad, output: grad * (1 - output * output).conj(),
    "threshold_backward": lambda grad, input, threshold: torch.where(input <= threshold, 0, grad),
}
packets: dict[tuple[str, str], OpOverloadPacket] = {}


def _public(name: str) -> Callable[..., Any] | None:
    family, _, member = name.partition("_")
    keys = name, f"Tensor.{name}", f"{family}.{member}", f"nn.functional.{name}"
    registry = _C._registry()
    return next((registry[key] for key in keys if key in registry), None)


def packet(name: str) -> OpOverloadPacket | None:
    """`aten.NAME`, if we have that op."""
    if ("aten", name) not in packets:
        function = _OWN_SPELLINGS.get(name) or _public(name)
        if function is None:
            return None
        packets["aten", name] = OpOverloadPacket("aten", name, function)
    return packets["aten", name]


def own_packet(name: str, function: Callable[..., Any]) -> OpOverloadPacket:
    """`torchtwin.NAME`, for a step that ATen does not have."""
    return packets.setdefault(("torchtwin", name), OpOverloadPacket("torchtwin", name, function))


def _aten(path: str) -> OpOverload:
    name, _, overload = path.partition(".")
    found: OpOverload = getattr(packet(name), overload or "default")
    return found


# The overload's name where that is not "default". After a slash, the one for a number as the second argument.
_NAMED = (
    "add.Tensor", "sub.Tensor", "mul.Tensor", "div.Tensor", "eq.Tensor/Scalar", "ne.Tensor/Scalar", "lt.Tensor/Scalar",
    "le.Tensor/Scalar", "gt.Tensor/Scalar", "ge.Tensor/Scalar", "pow.Tensor_Tensor/Tensor_Scalar",
    "remainder.Tensor/Scalar", "fmod.Tensor/Scalar", "bitwise_and.Tensor/Scalar", "bitwise_or.Tensor/Scalar",
    "bitwise_xor.Tensor/Scalar", "fill_.Tensor/Scalar", "where.self", "transpose.int", "select.int", "unbind.int",
    "masked_fill.Scalar", "copysign.Tensor/Scalar", "max.dim", "min.dim", "var.correction", "std.correction",
    "flatten.using_ints", "bernoulli_.Tensor/float",
)  # fmt: skip
_OVERLOADS = dict(pair.split(".") for pair in _NAMED)
_WITH_DIM = {"sum": "dim_IntList", "mean": "dim", "prod": "dim_int", "any": "dim", "all": "dim"}
# Functors that are special cases of an ATen op.
_POWERS = {"square": 2, "cube": 3, "same": 1, "ones": 0, "inverse_square": -2}
_RESPELT: dict[str, Callable[..., tuple[str, Args, dict[str, Any]]]] = {
    "_alias": lambda x: ("alias", (x,), {}),
    "_cast": lambda x, dtype, copy, layout: (
        "_to_copy",
        (x,),
        {"dtype": dtype} | _unless_default(memory_format=layout),
    ),
    "_conj": lambda x: ("_conj", (x,), {}),
    "_index": lambda *args: ("index.Tensor", args, {}),
    "_slice": lambda *args: ("slice.Tensor", args[:4] if args[4] == 1 else args, {}),
    "_to_meta": lambda x: ("_to_copy", (x,), {"device": torch.device("meta")}),
    "add_scaled": lambda x, y, alpha: ("add.Tensor", (x, y), {"alpha": alpha}),
    "addcdiv": lambda x, a, b, value: ("addcdiv", (x, a, b), {"value": value}),
    "addcmul": lambda x, a, b, value: ("addcmul", (x, a, b), {"value": value}),
    "clone": lambda x, layout: ("clone", (x,), _unless_default(memory_format=layout)),
    "elu": lambda x, depth, scale, rate: ("elu", (x, depth / (scale or 1), scale, rate), {}),
    "item": lambda x: ("_local_scalar_dense", (x,), {}),
    "relu_backward": lambda result, grad: ("threshold_backward", (grad, result, 0), {}),
    "gelu_tanh": lambda x: ("gelu", (x,), {"approximate": "tanh"}),
    "logsigmoid": lambda x: ("log_sigmoid", (x,), {}),
    **{name: lambda x, n=n: ("pow.Tensor_Scalar", (x, n), {}) for name, n in _POWERS.items()},
}


def _unless_default(memory_format: Any) -> dict[str, Any]:
    return {} if memory_format in (None, torch.preserve_format) else {"memory_format": memory_format}


def _plain_call(op: Op, args: Args) -> tuple[str, Args, dict[str, Any]]:
    """The op under its public name, without the arguments that have their defaults."""

    def is_default(name: str, value: Any) -> bool:
        return name in op.defaults and type(value) is type(op.defaults[name]) and value == op.defaults[name]

    name, named, count = op.name.removeprefix("nn.functional.").replace(".", "_"), op.named(args), op.positional
    if name.removeprefix("log_") == "softmax" and named["dtype"] is None and named["dim"] is not None:
        return f"_{name}", (args[0], named["dim"], False), {}
    while count and is_default(op.names[count - 1], args[count - 1]):
        count -= 1
    keywords = {key: named[key] for key in op.names[op.positional :] if not is_default(key, named[key])}
    if op.is_factory:
        keywords["device"] = torch.device("meta" if _C._factories_on_meta() else "cpu")
    overloads = _OVERLOADS.get(name, "default").split("/")
    overload = overloads[0 if len(args) < 2 or isinstance(args[1], Tensor) else -1]
    if name in _WITH_DIM and named["dim"] is not None:
        overload = _WITH_DIM[name]
    elif name == "pow" and not isinstance(args[0], Tensor):
        overload = "Scalar"
    elif name in ("max", "min") and "dim" not in named:
        overload = "default"
    elif name == "squeeze" and "dim" in named:
        return ("squeeze.dim", (args[0], *args[1]), {}) if len(args[1]) == 1 else ("squeeze.dims", args, {})
    return f"{name}.{overload}", args[:count], keywords


def _is_public(op: Op, name: str) -> bool:
    """Whether `aten.NAME` takes the op's arguments."""
    if name in _OWN_SPELLINGS:
        return True
    function = None if op.name.startswith("_") else _public(name)
    if function is None:
        return False
    return "pointwise" in op.kind or any(other.names == op.names for other in _C._described(function))


def face(op: Op, args: Args, inplace: bool) -> Call:
    """The call as `__torch_dispatch__` sees it."""
    if "custom" in op.kind:
        shown_call: Call = op.face(args)
        return shown_call
    respelt = None if op.is_factory else _RESPELT.get(op.name)
    path, shown, keywords = _plain_call(op, args) if respelt is None else respelt(*args)
    name, dot, overload = path.partition(".")
    if op.face is None:
        op.face = respelt is not None or _is_public(op, name)
    if op.face and packet(name + "_" * inplace) is not None:
        func = _aten(name + "_" * inplace + dot + overload)
        func.is_view = op.is_view
        # ATen's sizes and dimensions are lists.
        return func, [list(value) if type(value) is tuple else value for value in shown], keywords
    own = own_packet(op.name.rpartition(".")[2] + "_" * inplace, op.call_inplace if inplace else op.call)
    # Several ops may share a name.
    key = next((key for key, func in own._overloads.items() if func.function in (op.call, op.call_inplace)), None)
    if key is None:
        key = f"form{len(own._overloads)}" if own._overloads else "default"
        own._overloads[key] = OpOverload(own, key, op.call_inplace if inplace else op.call, inplace or op.writes)
    return own._overloads[key], args, {}
