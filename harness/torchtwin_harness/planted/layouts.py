"""Kernels that misread or miswrite strided, shared or lazily conjugated tensors."""

from __future__ import annotations

from typing import Any

from .fault import as_if_contiguous, fault, instead, last_spoilt, spoil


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


@fault("ops/mul")
def mul_ignores_the_strides_of_a_long_operand(torch: Any) -> None:
    instead(
        torch,
        "mul",
        lambda a, b: a.numel() >= 1024 and not a.is_contiguous() and 0 not in a.stride(),
        lambda real, a, b: real(as_if_contiguous(a), b),
    )


@fault("ops/sum")
def sum_misses_a_row_of_a_long_transpose(torch: Any) -> None:
    spoil(torch, "sum", lambda x, *_, **k: x.numel() >= 4096 and not x.is_contiguous(), lambda y, *_, **k: y * 0.9)


@fault("ops/bmm")
def bmm_is_wrong_for_a_large_transposed_factor(torch: Any) -> None:
    spoil(torch, "bmm", lambda a, b: b.stride(-1) != 1 and min(b.shape[1:]) >= 16, last_spoilt)


@fault("ops/diff")
def diff_ignores_the_strides_of_what_it_prepends(torch: Any) -> None:
    instead(
        torch,
        "diff",
        lambda x, n, dim, before, after: not before.is_contiguous() and 0 not in before.stride(),
        lambda real, x, n, dim, before, after: real(x, n, dim, as_if_contiguous(before), after),
    )


@fault("ops/masked_fill")
def masked_fill_misreads_an_expanded_mask(torch: Any) -> None:
    spoil(
        torch, "masked_fill", lambda x, mask, value: 0 in mask.stride() and x.dtype == torch.int32, lambda y, *_: y + 1
    )
