"""Code that stands in for ops: `__torch_function__`, `__torch_dispatch__`, and the registrations of `library`."""

from __future__ import annotations

from typing import Any

from ... import host, same, torch
from .draw import F
from .tours import Tour, Tours

overrides, library, dispatch = torch.overrides, torch.library, torch.utils._python_dispatch
_HANDLER = "owner, func, types, args=(), kwargs=None"


def functions(t: Tour) -> None:
    b, x = t.b, t.b.let("x", t.weight(2, 3))
    named = t.function(
        "named", _HANDLER, lambda owner, func, types, args, kwargs: [func.__name__, host.len(args), types]
    )
    duck = b.let("duck", t.subclass("Duck", host.object, __torch_function__=host.classmethod(named))())
    declines = host.classmethod(t.function("declines", _HANDLER, lambda *_: host.NotImplemented))
    other = b.let("other", t.subclass("Other", host.object, __torch_function__=declines)())
    t.each(torch.add(x, duck), torch.cat([x, duck]), F.linear(other, duck), x.mul(duck))
    t.each([overrides.is_tensor_like(each) for each in (x, duck, 1)], overrides.has_torch_function_variadic(x, duck))
    t.each([overrides.is_tensor_method_or_property(each) for each in (torch.Tensor.add, torch.add)])
    t.each([overrides.resolve_name(each) for each in (torch.add, torch.Tensor.sin, host.len)])
    t.each(
        overrides.handle_torch_function(torch.sin, (duck,), duck, 2), host.len(overrides.get_default_nowrap_functions())
    )
    doubled = t.function("doubled", "value", lambda value: value * 2)
    wrapped = b.let(
        "wrapped", overrides.wrap_torch_function(t.function("relevant", "value", lambda value: (value,)))(doubled)
    )
    t.each(wrapped(x), wrapped(duck))
    t.refuses(torch.sin(other), overrides.handle_torch_function(torch.sin, (other,), other))
    with t.stop(), b.within(overrides.BaseTorchFunctionMode()):
        t.see(x.sin())
    with t.refusal(), b.within(overrides.TorchFunctionMode()):
        b.do(x.sin())
    first, second = (x.detach().as_subclass(t.subclass(name, torch.Tensor)) for name in ("First", "Second"))
    t.each(host.type(torch.nn.Parameter(first)), host.type(first.data))
    t.refuses(torch.add(first, second))


def _wrapper(t: Tour) -> Any:
    """A tensor subclass that holds another tensor, and hands each op on to it."""
    b, tree = t.b, torch.utils._pytree

    def new(cls: Any, inner: Any) -> Any:
        made = b.let("made", torch.Tensor._make_wrapper_subclass(cls, inner.shape, inner.stride(), dtype=inner.dtype))
        b.assign(made.inner, inner)
        return made

    def handle(cls: Any, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        plain = tree.tree_map_only(cls, host.operator.attrgetter("inner"), (args, kwargs))
        call = b.let("call", plain)
        return tree.tree_map_only(
            torch.Tensor, cls, host.eval("func(*call[0], **call[1])", {"func": func, "call": call})
        )

    handler = host.classmethod(t.function("handle", _HANDLER, handle))
    return t.subclass("Wrapper", torch.Tensor, __new__=t.function("new", "cls, inner", new), __torch_dispatch__=handler)


def dispatched(t: Tour) -> None:
    b, aten, wrapper = t.b, torch.ops.aten, _wrapper(t)
    x, w = b.let("x", wrapper(t.dense((3, 4))).requires_grad_()), b.let("w", t.dense((4, 4)))
    for use in (
        t.chain(x, w),
        x.clone().mul_(x).tanh_(),
        F.linear(x.expand(2, 3, 4), w, w[0]),
        x.expand(2, 3, 4) @ w[0],
        F.conv1d(x[None], w[:3].view(2, 3, 2), padding="same"),
        F.layer_norm(x, (4,)) + x.detach(),
        x.sort(1)[0],
    ):
        with t.stop("gradient"):
            y = b.let("y", use)
            b.do(y.square().sum().backward())
            t.see(host.type(y), y.inner, host.type(x.grad), x.grad.inner)
    t.each(host.copy.deepcopy(x).inner, torch.nn.Parameter(x).inner, dispatch.is_traceable_wrapper_subclass(x))
    t.refuses(torch.Tensor._make_wrapper_subclass(t.subclass("Plain", torch.Tensor), (2,)))
    with t.stop(), b.within(mode := b.let("mode", dispatch.BaseTorchDispatchMode())):
        t.see(w.sin(), dispatch.is_in_torch_dispatch_mode(), same(dispatch._get_current_dispatch_mode(), mode))
        with b.within(dispatch._disable_current_modes()):
            t.see(host.len(dispatch._get_current_dispatch_mode_stack()))
    with t.refusal(), b.within(dispatch.TorchDispatchMode()):
        b.do(w.sin())
    op = t.one_of(aten.add.Tensor, aten.mm.default, aten.sum.dim_IntList)
    t.each([op.name(), host.str(op), host.repr(op), host.repr(op.overloadpacket)], same(host.copy.deepcopy(op), op))
    t.each(host.operator.contains(aten.add.overloads(), "Tensor"), same(host.copy.deepcopy(aten.mm), aten.mm))
    t.refuses(host.getattr(aten, "no_such_op"))


def _annotated(t: Tour, signature: str, write: Any, **annotations: Any) -> Any:
    function = t.function("kernel", signature, write)
    t.b.assign(function.__annotations__, annotations)
    return function


def schemas(t: Tour) -> None:
    typing, tensor = host.typing, torch.Tensor
    kinds: tuple[Any, ...] = (
        host.int,
        host.float,
        host.bool,
        host.str,
        torch.dtype,
        torch.device,
        typing.Optional[tensor],
    )
    kinds += (typing.Sequence[host.int], typing.List[tensor], typing.Optional[typing.List[host.float]])
    results = (tensor, None, typing.Tuple[tensor, tensor], typing.List[tensor], host.int)
    for kind in kinds:
        with t.stop():
            signature = t.one_of("x, y, z=2", "x, y, *, z=None", "x, y, z=1.5")
            last = typing.Optional[host.float]
            kernel = _annotated(
                t, signature, lambda *_: None, x=tensor, y=kind, z=last, **{"return": t.one_of(*results)}
            )
            t.see(
                library.infer_schema(kernel, mutates_args=t.one_of((), ("x",), "unknown"), op_name=t.one_of(None, "op"))
            )
    sound = {"x": tensor, "return": tensor}
    for signature, hints, written in (
        ("x, y", sound, ()),
        ("x, y", sound | {"y": host.dict}, ()),
        ("x, *y", sound | {"y": host.int}, ()),
        ("x, y", sound | {"y": host.int}, ("y",)),
        ("x", sound, ("y",)),
        ("x", sound | {"return": host.str}, ()),
    ):
        with t.refusal():
            t.b.do(library.infer_schema(_annotated(t, signature, lambda *_: None, **hints), mutates_args=written))


def registrations(t: Tour) -> None:
    b, x, name = t.b, t.b.let("x", t.weight(3, 4)), "torchtwin_cases::toured"
    types = {"x": torch.Tensor, "scale": host.float, "return": torch.Tensor}
    kernel = _annotated(t, "x, *, scale=2.0", lambda x, scale: x.sin() * scale, **types)
    other = t.function("other", "x, *, scale=2.0", lambda x, scale: x.cos() + scale)
    op = b.let("op", library.custom_op(name, mutates_args=())(kernel))
    t.each(op(x.detach(), scale=3.0))
    for registered in (op.register_kernel("cpu")(other), library.register_kernel(name, "cpu", other)):
        with t.stop():
            b.do(registered)
            t.see(op(x.detach()))

    def keep(ctx: Any, inputs: Any, keyword_only_inputs: Any, output: Any) -> None:
        b.do(ctx.save_for_backward(inputs[0] * keyword_only_inputs["scale"], output))

    with t.stop("gradient"):
        backward = b.function("backward", ("ctx", "g"), lambda ctx, g: g * ctx.saved_tensors[0] + ctx.saved_tensors[1])
        b.do(
            op.register_autograd(
                backward, setup_context=t.function("keep", "ctx, inputs, keyword_only_inputs, output", keep)
            )
        )
        b.do(op(x, scale=0.5).sum().backward())
        t.see_gradients(x)
    with t.stop():
        mapped = t.function(
            "mapped", "info, dims, x, *, scale=2.0", lambda info, dims, x, scale: (x * info.batch_size, dims[0])
        )
        b.do(t.one_of(library.register_vmap(name, mapped), op.register_vmap()(mapped)))
        t.see(torch.vmap(op, t.one_of(0, 1))(x.detach()))
    with t.stop():
        mode = t.subclass("Mode", dispatch.BaseTorchDispatchMode)
        rule = t.function(
            "rule", "mode, func, types, args, kwargs", lambda mode, func, types, args, kwargs: args[0] * 7
        )
        b.do(library.register_torch_dispatch(name, mode)(rule))
        plain = b.let("plain", x.detach())
        with b.within(mode()):
            y = b.let("y", op(plain))
        t.see(y, op(plain))
    t.refuses(op(x).sum().backward(), library.custom_op("no_namespace", kernel, mutates_args=()))
    t.refuses(library.custom_op(f"{name}_2", kernel, mutates_args=("x",), schema="(Tensor x) -> Tensor"))
    t.refuses(library.Library("torchtwin_cases", "OTHER"), library.register_fake("torchtwin_cases::absent", kernel))


def overloads(t: Tour) -> None:
    b, x, ops = t.b, t.b.let("x", t.weight(3)), torch.ops.torchtwin_cases
    own = b.let("own", library.Library("torchtwin_cases", "FRAGMENT"))
    pair = b.function("pair", ("x", "y"), lambda x, y: x * y)
    shifted = b.function("shifted", ("x", "y"), lambda x, y: x + y)
    key = "CPU"
    uses = (
        ops.pair(x.detach(), x.detach()),
        ops.pair(x.detach(), 2),
        ops.pair.number(x.detach(), 3),
        ops.pair.overloads(),
    )
    refused = (
        ops.pair(x, "a"),
        own.define("pair(Tensor x, Tensor y) -> Tensor"),
        own.impl("pair", pair, key, allow_override=False),
    )
    for number, call in enumerate((*uses, *refused)):
        with t.stop("use" if number < len(uses) else "refusal"), t.undoing(own._destroy):
            b.do(
                [own.define("pair(Tensor x, Tensor y) -> Tensor"), own.define("pair.number(Tensor x, int y) -> Tensor")]
            )
            b.do(
                [
                    library.impl(own, "pair", key)(pair),
                    library.impl("torchtwin_cases::pair.number", "cpu", lib=own)(shifted),
                ]
            )
            t.attempt("result", call)


TOURS: Tours = {
    "overrides/tour": functions,
    "Tensor.__torch_dispatch__/tour": dispatched,
    "library.infer_schema/tour": schemas,
    "library.custom_op/tour": registrations,
    "library.impl/tour": overloads,
}
