"""Faults that depend on layout, promotion or the form of a call, and faults in what is not a value."""

from __future__ import annotations

from typing import Any

from .fault import always, as_if_contiguous, fault, instead, spoil


@fault("ops/cos")
def cos_ignores_a_step(torch: Any) -> None:
    instead(torch, "cos", lambda x: x.stride(-1) == 2, lambda real, x: real(as_if_contiguous(x)))


@fault("ops/mean")
def mean_ignores_the_storage_offset(torch: Any) -> None:
    def wrong(real: Any, x: Any, **kwargs: Any) -> Any:
        return real(x.as_strided(x.shape, x.stride(), 0), **kwargs)

    instead(torch, "mean", lambda x, **_: x.storage_offset() and x.dtype == torch.float16, wrong)


@fault("ops/bmm")
def bmm_ignores_that_its_second_operand_is_transposed(torch: Any) -> None:
    def when(a: Any, b: Any) -> Any:
        return a.is_contiguous() and b.permute(2, 1, 0).is_contiguous()

    instead(torch, "bmm", when, lambda real, a, b: real(a, as_if_contiguous(b)))


@fault("ops/nn.functional.group_norm")
def group_norm_reads_channels_last_as_row_major(torch: Any) -> None:
    def when(x: Any, *_: Any, **kwargs: Any) -> Any:
        return x.ndim == 4 and x.is_contiguous(memory_format=torch.channels_last)

    instead(torch.nn.functional, "group_norm", when, lambda real, x, *a, **k: real(as_if_contiguous(x), *a, **k))


@fault("ops/count_nonzero")
def count_nonzero_counts_expanded_rows_once(torch: Any) -> None:
    spoil(torch, "count_nonzero", lambda x, **_: 0 in x.stride(), lambda y, *_, **k: y.clamp(max=1))


@fault("ops/addcdiv", "value", "mutation")
def addcdiv_does_not_write_to_a_transposed_destination(torch: Any) -> None:
    def wrong(real: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        real(x.contiguous(), *args, **kwargs)
        return x.add_(0)

    instead(torch.Tensor, "addcdiv_", lambda x, *_, **k: x.stride(0) == 1 and not x.is_contiguous(), wrong)


@fault("ops/exp", "mutation")
def exp_clears_the_gaps_of_a_stepped_out(torch: Any) -> None:
    def wrong(real: Any, x: Any, out: Any) -> Any:
        out.as_strided((2,), (1,)).zero_()
        return real(x, out=out)

    instead(torch, "exp", lambda x, out: out.stride(-1) == 2 and out.shape[-1] > 1, wrong)


@fault("ops/addcmul")
def addcmul_reads_an_operand_that_it_has_overwritten(torch: Any) -> None:
    instead(
        torch.Tensor,
        "addcmul_",
        lambda x, a, b, **_: x is a or x is b,
        lambda real, x, *a, **k: real(x.mul_(2), *a, **k),
    )


@fault("ops/matmul")
def matmul_ignores_a_pending_conjugation(torch: Any) -> None:
    instead(torch, "matmul", lambda a, b: a.is_conj(), lambda real, a, b: real(a.conj(), b))


@fault("ops/cat", "identity")
def cat_returns_a_copy_of_out(torch: Any) -> None:
    spoil(torch, "cat", lambda *_, out, **k: True, lambda y, *_, **k: y.clone())


@fault("ops/sub")
def the_sub_method_ignores_alpha(torch: Any) -> None:
    instead(torch.Tensor, "sub", lambda a, b, alpha: True, lambda real, a, b, alpha: real(a, b))


@fault("ops/pow")
def the_reflected_pow_operator_swaps_nothing(torch: Any) -> None:
    instead(torch.Tensor, "__rpow__", always, lambda real, a, b: a**b)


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


@fault("ops/lt")
def lt_truncates_a_float_scalar_for_integers(torch: Any) -> None:
    def when(a: Any, b: Any) -> Any:
        return type(b) is float and not a.is_floating_point()

    instead(torch, "lt", when, lambda real, a, b: real(a, int(b)))


@fault("ops/atan", "shape")
def atan_of_a_zero_dim_tensor_has_one_dimension(torch: Any) -> None:
    spoil(torch, "atan", lambda x: x.ndim == 0, lambda y, x: y[None])


@fault("ops/nn.functional.relu", "strides")
def relu_forgets_channels_last(torch: Any) -> None:
    spoil(torch.nn.functional, "relu", lambda x: x.ndim == 4 and x.stride(1) == 1, lambda y, x: y.contiguous())


@fault("ops/split", "alias")
def split_copies(torch: Any) -> None:
    spoil(torch, "split", always, lambda pieces, *_, **k: tuple(_copied(piece) for piece in pieces))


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


@fault("ops/cumprod", "accepted")
def cumprod_wraps_a_dim_that_is_out_of_range(torch: Any) -> None:
    instead(torch, "cumprod", lambda x, dim: dim >= x.ndim > 0, lambda real, x, dim: real(x, dim % x.ndim))


@fault("ops/dot", "accepted")
def dot_stops_at_the_shorter_vector(torch: Any) -> None:
    def wrong(real: Any, a: Any, b: Any) -> Any:
        return real(a[: len(b)], b[: len(a)])

    instead(torch, "dot", lambda a, b: abs(len(a) - len(b)) == 1, wrong)


@fault("ops/index_select", "accepted")
def index_select_wraps_an_index_that_is_out_of_range(torch: Any) -> None:
    def wrong(real: Any, x: Any, dim: int, index: Any) -> Any:
        return real(x, dim, index % x.shape[dim])

    instead(torch, "index_select", lambda x, dim, index: index.max() >= x.shape[dim] > 0, wrong)


@fault("ops/div.no_rounding_mode", "accepted")
def dividing_integers_in_place_truncates(torch: Any) -> None:
    def wrong(real: Any, a: Any, b: Any) -> Any:
        return a.copy_(a / b)

    instead(torch.Tensor, "div_", lambda a, b: a.dtype == torch.int32, wrong)


@fault("ops/nn.functional.softplus", "accepted")
def softplus_takes_integers(torch: Any) -> None:
    def wrong(real: Any, x: Any, **kwargs: Any) -> Any:
        return real(x.float(), **kwargs)

    instead(torch.nn.functional, "softplus", lambda x, **_: x.dtype == torch.int64, wrong)


@fault("ops/transpose", "exception_type")
def transpose_raises_the_wrong_type(torch: Any) -> None:
    def wrong(real: Any, *args: Any) -> Any:
        try:
            return real(*args)
        except IndexError as error:
            raise ValueError(error) from None

    instead(torch, "transpose", lambda *_: True, wrong)


@fault("ops/unsqueeze", "exception")
def unsqueeze_refuses_a_transposed_tensor(torch: Any) -> None:
    instead(torch, "unsqueeze", lambda x, dim: not x.is_contiguous(), lambda real, x, dim: real(x.view(-1), dim))


@fault("programs/.*", "value", "alias", "mutation")
def assigning_data_writes_into_old_views(torch: Any) -> None:
    def assign(tensor: Any, name: str, value: Any) -> None:
        if name == "data" and value.shape == tensor.shape and value.dtype == tensor.dtype:
            tensor.data.copy_(value)
        else:
            object.__setattr__(tensor, name, value)

    torch.Tensor.__setattr__ = assign


@fault("programs/.*", "value")
def assigning_to_a_stepped_slice_of_a_view_is_lost(torch: Any) -> None:
    def when(x: Any, key: Any, value: Any) -> Any:
        return x._is_view() and not x[key].is_contiguous()

    instead(torch.Tensor, "__setitem__", when, lambda real, x, key, value: real(x, key, x[key].clone()))


def _copied(tensor: Any) -> Any:
    return tensor.new_empty_strided(tensor.shape, tensor.stride()).copy_(tensor)
