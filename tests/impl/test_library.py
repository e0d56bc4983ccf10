import pytest

import torchtwin as torch


@torch.library.custom_op("trial::scaled", mutates_args=())
def scaled(x: torch.Tensor, *, factor: float = 2.0) -> torch.Tensor:
    return torch.from_numpy(x.detach().numpy() * factor)


def remember(ctx, inputs, keyword_only_inputs, output):
    ctx.factor = keyword_only_inputs["factor"]


scaled.register_autograd(lambda ctx, grad: grad * ctx.factor, setup_context=remember)
torch.library.register_fake("trial::scaled", lambda x, *, factor=2.0: torch.empty_like(x))


def test_a_custom_op_has_its_name_its_derivative_and_its_meta_kernel():
    x = torch.ones(2, requires_grad=True)
    result = torch.ops.trial.scaled(x, factor=3.0) + scaled(x)
    result.sum().backward()
    assert result.tolist() == x.grad.tolist() == [5, 5]
    assert scaled(torch.ones(3, device="meta")).shape == (3,)


def test_autograd_does_not_look_inside():
    @torch.library.custom_op("trial::opaque", mutates_args=())
    def opaque(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    with pytest.raises(RuntimeError, match="register_autograd"):
        opaque(torch.ones((), requires_grad=True)).backward()


@pytest.mark.parametrize("names, versions", [((), (0, 0)), (["x"], (1, 0)), ("unknown", (1, 1))])
def test_autograd_is_told_of_declared_writes(names, versions):
    x, y = torch.ones(2), torch.ones(2)
    torch.library.custom_op("trial::write", lambda x, y: None, mutates_args=names)(x, y)
    assert (x._version, y._version) == versions


def test_a_schema_names_the_parameters():
    schema = "(Tensor x, Tensor(a!) out) -> ()"
    define = torch.library.custom_op("trial::by_schema", mutates_args=["out"], schema=schema)
    op = define(lambda *given: given[1].__setitem__(..., given[0] * 2))
    op(torch.ones(2), out := torch.zeros(2))
    assert out.tolist() == [2, 2] and out._version > 0
    with pytest.raises(ValueError, match="the schema marks"):
        torch.library.custom_op("trial::by_schema", lambda x, out: None, mutates_args=["x"], schema=schema)


@pytest.mark.parametrize("names", [["z"], "x"])
def test_mutates_args_must_list_arguments(names):
    with pytest.raises(ValueError, match="mutates_args"):
        torch.library.custom_op("trial::write", lambda x: None, mutates_args=names)


def test_gradients_pass_through_lists_of_tensors():
    @torch.library.custom_op("trial::weighted", mutates_args=())
    def weighted(parts, weights, shift):
        return [part * weight + shift for part, weight in zip(parts, weights)]

    def setup(ctx, inputs, output):
        ctx.weights = inputs[1]

    def backward(ctx, grads):
        assert ctx.needs_input_grad == ([True, False, True], False, True)
        return [grad * weight for grad, weight in zip(grads, ctx.weights)], None, sum(grads)

    weighted.register_autograd(backward, setup_context=setup)
    a, b, shift = (torch.ones(1, requires_grad=True) for _ in range(3))
    results = weighted([a, torch.ones(1), b], [2.0, 3.0, 5.0], shift)
    assert isinstance(results, list)
    (results[0] + 10 * results[2]).backward()
    assert [a.grad.item(), b.grad.item(), shift.grad.item()] == [2, 50, 11]

    weighted.register_autograd(lambda ctx, grads: (grads[:1], None, None))
    with pytest.raises(RuntimeError, match="a list of them for a list"):
        weighted([a, b], [1.0, 1.0], shift)[0].backward()


def test_transforms_and_modes_see_a_custom_op():
    from torchtwin.utils.flop_counter import FlopCounterMode

    rows = torch.arange(4.0).view(2, 2)
    assert torch.vmap(scaled)(rows).tolist() == (2 * rows).tolist()
    assert torch.func.jvp(scaled, (rows,), (rows,))[1].tolist() == (2 * rows).tolist()
    formulas = {torch.ops.trial.scaled: lambda shape, factor, out_shape: shape.numel()}
    with FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        scaled(rows.requires_grad_()).sum().backward()
    assert (counter.get_total_flops(), rows.grad.tolist()) == (4, [[2, 2], [2, 2]])


def test_a_library_defines_overloads_by_schema_and_kernels_by_key():
    library = torch.library.Library("schemas", "DEF")
    library.define("shift(Tensor(a!) x, int[] by=[1, 2], *, str note='a, b') -> ()")
    library.define("shift.Tensor(Tensor x, Tensor by) -> Tensor")
    library.impl("shift", lambda x, by, note: x.add_(sum(by)) is None or None, "CPU")
    library.impl("shift.Tensor", torch.add, "CompositeImplicitAutograd")
    x = torch.zeros(1)
    torch.ops.schemas.shift(x)
    assert x.item() == 3
    assert torch.ops.schemas.shift(x, torch.ones(1, requires_grad=True)).grad_fn.name() == "AddBackward0"
    with pytest.raises(RuntimeError, match="defined already"):
        library.define("shift(Tensor x) -> Tensor")
    library._destroy()
    assert not hasattr(torch.ops.schemas, "shift")


def test_a_registered_vmap_rule_gets_the_whole_batch():
    shapes = []
    op = torch.library.custom_op("trial::noted", lambda x: shapes.append(x.shape) or x.clone(), mutates_args=())
    op.register_vmap(lambda info, in_dims, x: (op(x), in_dims[0]))
    torch.vmap(op)(torch.ones(3, 2))
    assert shapes == [(3, 2)]


def test_a_schema_is_inferred_from_annotations():
    def fill(out: torch.Tensor, sizes: list[int], *, value: float | None = None) -> None: ...

    schema = torch.library.infer_schema(fill, mutates_args=["out"], op_name="fill")
    assert schema == "fill(Tensor(a0!) out, SymInt[] sizes, *, float? value=None) -> ()"


def test_the_default_kernel_serves_a_device_without_one_of_its_own():
    torch.library.define("trial::anywhere", "(Tensor x) -> Tensor")
    torch.library.register_kernel("trial::anywhere", "default")(lambda x: x + 1)
    assert torch.ops.trial.anywhere(torch.ones(1)).item() == 2


def test_a_later_kernel_replaces_an_earlier_one_unless_that_is_forbidden():
    library = torch.library.Library("replaced", "FRAGMENT")
    library.define("pair(Tensor x, Tensor y) -> Tensor")
    library.define("pair.number(Tensor x, int y) -> Tensor")
    library.impl("pair", torch.add, "CPU")
    library.impl("pair", torch.mul, "CPU")
    x = torch.tensor(3.0)
    assert torch.ops.replaced.pair(x, x).item() == 9
    with pytest.raises(RuntimeError, match="already"):
        library.impl("pair", torch.add, "CPU", allow_override=False)
    with pytest.raises(RuntimeError, match="no overload"):
        torch.ops.replaced.pair(x, "a")
    library._destroy()


def test_a_schema_is_not_inferred_for_what_it_cannot_say():
    def scaled(x: torch.Tensor, times: int) -> torch.Tensor: ...

    def starred(*x: torch.Tensor) -> torch.Tensor: ...

    def named(x: torch.Tensor) -> str: ...

    for function, written, cause in (
        (scaled, ["times"], "only tensors"),
        (scaled, ["y"], "not parameters"),
        (starred, [], "variadic"),
        (named, [], "each result"),
    ):
        with pytest.raises(ValueError, match=cause):
            torch.library.infer_schema(function, mutates_args=written)
