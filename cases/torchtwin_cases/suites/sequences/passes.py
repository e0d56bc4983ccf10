"""Moves that run the engine, and that hook into it."""

from __future__ import annotations

from typing import Any

from ...builder import host, torch
from .world import Known, World

_UPSTREAM_LAYOUTS = ("transposed", "stepped", "expanded")


def _term(w: World, t: Known) -> Any:
    """A scalar whose gradient reaches `t` as a new tensor, expanded, transposed, or by way of `t` itself."""
    weights = w.data(t.shape, t.dtype, layouts=("transposed",))
    return w.pick((t.it * weights, t.it * weights, t.it, t.it * t.it)).sum()


def _loss(w: World) -> tuple[Any, list[Known]]:
    first = w.tensor(wish=lambda t: t.live)
    second = w.partner(first)
    form = w.pick(("one", "one", "sum", "joint", "product"))
    if form == "one":
        loss = _term(w, first)
    elif form == "sum":
        loss = _term(w, first) + _term(w, second)
    elif form == "joint":
        # One upstream tensor reaches both, and may become the gradient of only one.
        loss = ((first.it + second.it) * w.data(first.shape, first.dtype)).sum()
    else:
        loss = (first.it * second.it).sum()
    return loss.real if "complex" in first.dtype else loss, [first] if form == "one" else [first, second]


def _root(w: World) -> tuple[Any, Any, list[Known]]:
    """Where a pass starts, its upstream gradient or None, and the tensors that it surely reaches."""
    if w.chance(0.5) or not any(t.live and not t.leaf for t in w.tensors):
        loss, reached = _loss(w)
        return loss, None, reached
    root = w.tensor(wish=lambda t: t.live and not t.leaf)
    upstream: Any = w.data(root.shape, root.dtype, layouts=_UPSTREAM_LAYOUTS)
    if w.chance(0.2):
        upstream = w.add("u", upstream, root.shape, root.dtype).it
    return root.it, upstream, [root]


def _mark(w: World, reached: list[Known]) -> None:
    through_history = any(not t.leaf for t in reached)
    for t in w.tensors:
        t.has_grad |= t.leaf and t.tracked and (through_history or t in reached)


def _run(w: World, root: Any, upstream: Any, reached: list[Known], **options: Any) -> None:
    with w.attempt("backward"):
        w.b.do(root.backward(**options) if upstream is None else root.backward(upstream, **options))
    _mark(w, reached)
    for t in reached:
        t.spent |= not (t.leaf or options.get("retain_graph", options.get("create_graph")))


def backward(w: World) -> None:
    _run(w, *_root(w))


def backward_retaining(w: World) -> None:
    _run(w, *_root(w), retain_graph=True)


def backward_creating(w: World) -> None:
    root, upstream, reached = _root(w)
    _run(w, root, upstream, reached, create_graph=True, **({"retain_graph": False} if w.chance(0.1) else {}))


def backward_to_inputs(w: World) -> None:
    root, upstream, reached = _root(w)
    inputs = [w.tensor(wish=lambda t: t.live).it for _ in range(w.pick((1, 1, 2)))]
    _run(w, root, upstream, reached, inputs=inputs, retain_graph=w.chance(0.5))


def backward_from_two(w: World) -> None:
    roots: Any
    roots, upstreams, reached = zip(_root(w), _root(w))
    with w.attempt("backward"):
        # `cpu` gives the tensor itself. It fails on a root that is None before the library has to name that error.
        w.b.do(torch.autograd.backward([root.cpu() for root in roots], list(upstreams), retain_graph=w.chance(0.5)))
    _mark(w, [*reached[0], *reached[1]])


def backward_wrongly(w: World) -> None:
    root = w.tensor(wish=lambda t: t.live and not t.leaf)
    fitting = w.data(root.shape, root.dtype)
    calls = [root.it.backward(), root.it.backward(w.data((5, *root.shape), root.dtype))]
    calls += [root.it.backward(fitting, inputs=[]), root.it.detach().backward(fitting), root.it.backward(1.0)]
    with w.attempt("backward"):
        w.b.do(w.pick(calls))


def backward_sparse(w: World) -> None:
    table = w.tensor(lambda t: len(t.shape) == 2 and 0 not in t.shape, lambda t: t.leaf and t.tracked)
    rows = [w.pick(range(table.shape[0])) for _ in range(w.pick((1, 2, 3)))]
    looked_up = torch.nn.functional.embedding(torch.tensor(rows), table.it, sparse=True)
    _run(w, looked_up, w.data((len(rows), table.shape[1]), table.dtype), [table])


def ask_gradient(w: World) -> None:
    """`autograd.grad`, which must leave every `.grad` alone."""
    root, upstream, reached = _root(w)
    wanted = w.pick(reached) if w.chance(0.4) else w.trainable()
    flags = ("retain_graph", "create_graph", "allow_unused", "materialize_grads")
    options = {flag: True for flag in flags if w.chance(0.3)}
    value = torch.autograd.grad(root, [wanted.it], upstream, **options)[0]
    creates = "create_graph" in options
    w.derive("dx", value, wanted.shape, wanted.dtype, tracked=creates, leaf=not creates, opaque=w.sparse)


def retain(w: World) -> None:
    target = w.tensor(wish=lambda t: not t.leaf)
    with w.attempt("retain_grad"):
        w.b.do(target.it.retain_grad())
    target.has_grad = True


def _register(w: World, register: Any, parameters: tuple[str, ...], write: Any) -> None:
    hook, handle = w.b.function(w.name("hook"), parameters, write), w.name("handle")
    with w.attempt("register a hook", binds=handle):
        w.handles.append(w.b.let(handle, register(hook)))


def hook(w: World) -> None:
    """A tensor hook that logs what it gets, or returns another gradient: a fitting one, or not."""
    target = w.tensor(wish=lambda t: t.live)
    if w.chance(0.4):
        seen = w.b.let(w.name("seen"), [])
        _register(w, target.it.register_hook, ("grad",), lambda grad: seen.append(grad.detach().clone()))
    else:
        ways = (lambda grad: grad * 2, lambda grad: grad * -1, lambda grad: grad, lambda grad: grad.unsqueeze(0))
        _register(w, target.it.register_hook, ("grad",), w.pick(ways[:3] if w.sparse or w.chance(0.8) else ways))


def accumulation_hook(w: World) -> None:
    """A hook after accumulation that logs the gradient, drops it, or steps with it."""
    target, way = w.trainable(), w.pick(("log", "log", "drop", "step"))
    seen: Any = w.b.let(w.name("seen"), []) if way == "log" else None

    def write(tensor: Any) -> None:
        if way == "log":
            w.b.do(seen.append(tensor.grad.detach().clone()))
        elif way == "drop":
            w.b.assign(tensor.grad, None)
        else:
            w.b.do(tensor.data.sub_(tensor.grad.detach() * 0.5))

    _register(w, target.it.register_post_accumulate_grad_hook, ("tensor",), write)


def node_hook(w: World) -> None:
    """A hook on the node of a new product, before or after it runs."""
    source = w.tensor(wish=lambda t: t.live)
    node = w.derive("y", source.it * 3, source.shape, source.dtype, tracked=True, leaf=False).it.grad_fn
    if w.chance(0.5):
        _register(w, node.register_prehook, ("upstream",), lambda upstream: (upstream[0] * 2,))
    else:
        seen = w.b.let(w.name("seen"), [])
        _register(
            w, node.register_hook, ("results", "upstream"), lambda results, _: seen.append(results[0].detach().clone())
        )


def remove_hook(w: World) -> None:
    handle = w.pick(w.handles)
    with w.attempt("remove a hook"):
        w.b.do(handle.remove())


def _function_class(w: World, kind: str) -> Any:
    def forward(ctx: Any, a: Any, b: Any) -> Any:
        if kind == "Product":
            w.b.do(ctx.save_for_backward(a, b))
            return a * b
        if kind == "Dirty":
            w.b.do(ctx.mark_dirty(a))
            return a.mul_(2)
        return a if kind == "Through" else a + b

    def backward(ctx: Any, grad: Any) -> Any:
        if kind == "Product":
            return grad * ctx.saved_tensors[1].conj(), grad * ctx.saved_tensors[0].conj()
        return {"Dirty": (grad * 2, None), "Through": (grad, grad), "Undefined": (None, grad)}[kind]

    methods = {
        "forward": host.staticmethod(w.b.function(w.name("forward"), ("ctx", "a", "b"), forward)),
        "backward": host.staticmethod(w.b.function(w.name("backward"), ("ctx", "grad"), backward)),
    }
    return host.type(kind, (torch.autograd.Function,), methods)


def custom_function(w: World) -> None:
    """A `Function` that saves its inputs, writes one, returns one, or leaves a gradient undefined."""
    first = w.tensor(wish=lambda t: t.live)
    second, kind = w.partner(first), w.pick(("Product", "Dirty", "Through", "Undefined"))
    function = w.once(kind, lambda: _function_class(w, kind))
    w.derive("y", function.apply(first.it, second.it), first.shape, first.dtype, tracked=True, leaf=False)
