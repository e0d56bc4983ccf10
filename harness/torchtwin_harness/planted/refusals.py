"""Calls that are wrongly accepted or refused, or that end or hang the process."""

from __future__ import annotations

import os
from typing import Any

from .fault import always, fault, instead


@fault("ops/tril", "crash")
def tril_of_an_empty_tensor_ends_the_process(torch: Any) -> None:
    instead(torch, "tril", lambda x, *_: x.numel() == 0 and x.dtype == torch.float32, lambda *_: os._exit(0))


@fault("ops/gcd", "timeout")
def gcd_of_the_least_integer_never_returns(torch: Any) -> None:
    def spin(*_: Any) -> None:
        while always():
            pass

    instead(torch, "gcd", lambda a, b: a.dtype == torch.int64 and (a == -(2**63)).any(), spin)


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


@fault("ops/masked_fill", "accepted")
def masked_fill_takes_a_mask_of_bytes(torch: Any) -> None:
    instead(
        torch,
        "masked_fill",
        lambda x, mask, value: mask.dtype == torch.uint8,
        lambda real, x, mask, value: real(x, mask.bool(), value),
    )
