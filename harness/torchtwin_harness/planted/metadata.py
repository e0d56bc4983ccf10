"""Faults in what is not a result's value: its dtype, shape, strides and aliases, and the state of the inputs."""

from __future__ import annotations

from typing import Any

from .fault import always, copied, fault, instead, spoil


@fault("ops/cat", "identity")
def cat_returns_a_copy_of_out(torch: Any) -> None:
    spoil(torch, "cat", lambda *_, out, **k: True, lambda y, *_, **k: y.clone())


@fault("ops/abs", "version")
def abs_in_place_is_not_counted_as_a_write(torch: Any) -> None:
    uncounted = torch._C.TensorBase.data.__get__  # since another fault makes `Tensor.data` count writes
    instead(torch.Tensor, "abs_", lambda x: not x.requires_grad, lambda real, x: (real(uncounted(x)), x)[1])


@fault("ops/mul", "dtype")
def a_zero_dim_operand_widens_the_result(torch: Any) -> None:
    def when(a: Any, b: Any) -> Any:
        return a.ndim and not b.ndim and (a.dtype, b.dtype) == (torch.float32, torch.float64)

    spoil(torch, "mul", when, lambda y, *_: y.double())


@fault("ops/add", "dtype")
def uint8_with_int8_stays_eight_bits(torch: Any) -> None:
    def when(a: Any, b: Any) -> Any:
        return {a.dtype, b.dtype} == {torch.uint8, torch.int8} and a.ndim and b.ndim

    spoil(torch, "add", when, lambda y, *_: y.to(torch.int8))


@fault("ops/true_divide", "dtype")
def dividing_int64_gives_float64(torch: Any) -> None:
    spoil(torch, "true_divide", lambda a, b: a.dtype == b.dtype == torch.int64, lambda y, *_: y.double())


@fault("ops/atan", "shape")
def atan_of_a_zero_dim_tensor_has_one_dimension(torch: Any) -> None:
    spoil(torch, "atan", lambda x: x.ndim == 0, lambda y, x: y[None])


@fault("ops/nn.functional.relu", "strides")
def relu_forgets_channels_last(torch: Any) -> None:
    spoil(torch.nn.functional, "relu", lambda x: x.ndim == 4 and x.stride(1) == 1, lambda y, x: y.contiguous())


@fault("ops/split", "alias")
def split_copies(torch: Any) -> None:
    spoil(torch, "split", always, lambda pieces, *_, **k: tuple(copied(piece) for piece in pieces))


@fault("ops/repeat", "alias")
def repeating_once_returns_a_view(torch: Any) -> None:
    def when(x: Any, counts: Any) -> Any:
        return set(counts) == {1} and len(counts) == x.ndim

    instead(torch.Tensor, "repeat", when, lambda real, x, counts: x.view(x.shape))


@fault("ops/median", "mutation")
def median_sorts_its_input(torch: Any) -> None:
    def wrong(y: Any, x: Any) -> Any:
        x.data.copy_(x.data.flatten().sort()[0].view(x.shape))
        return y

    spoil(torch, "median", lambda x: x.is_contiguous() and not x.requires_grad, wrong)


@fault("ops/nn.functional.batch_norm", "mutation")
def batch_norm_stores_the_biased_variance(torch: Any) -> None:
    def wrong(y: Any, x: Any, mean: Any, variance: Any, *_: Any, momentum: float = 0.1, **kwargs: Any) -> Any:
        dims = [dim for dim in range(x.ndim) if dim != 1]
        variance.data -= momentum * (x.data.var(dims) - x.data.var(dims, correction=0))
        return y

    spoil(torch.nn.functional, "batch_norm", lambda x, m, v, *_, training, **k: training and v.numel(), wrong)


@fault("ops/flip", "requires_grad")
def flip_detaches_float64(torch: Any) -> None:
    spoil(torch, "flip", lambda x, **_: x.dtype == torch.float64, lambda y, *_, **k: y.detach())


@fault("ops/max.reduction_with_dim", "structure")
def max_returns_a_plain_tuple(torch: Any) -> None:
    spoil(torch, "max", lambda x, dim, *_: type(dim) is int, lambda y, *_: tuple(y))


@fault("ops/stack", "dtype")
def stack_takes_the_dtype_of_its_first_tensor(torch: Any) -> None:
    spoil(torch, "stack", lambda parts, *_, **k: "out" not in k, lambda y, parts, *_, **k: y.to(parts[0].dtype))


@fault("ops/sub", "mutation")
def sub_in_place_negates_its_operand_in_complex128(torch: Any) -> None:
    spoil(
        torch.Tensor,
        "sub_",
        lambda a, b, **k: b.dtype == torch.complex128,
        lambda y, a, b, **k: (b.detach().neg_(), y)[1],
    )
