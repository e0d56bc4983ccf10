"""Type promotion for ops written in Python."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import torchtwin as torch
from torchtwin._C import Tensor
from torchtwin._core.dtypes import dtype

Promotion: TypeAlias = Literal["common", "int to float"]
COMMON: Promotion = "common"
INT_TO_FLOAT: Promotion = "int to float"


def common_dtype(*operands: Any, promotion: Promotion = COMMON) -> dtype:
    """The dtype that tensors and numbers promote to."""
    common = torch._result_type(operands)
    inexact = common.is_floating_point or common.is_complex
    return torch.get_default_dtype() if promotion == INT_TO_FLOAT and not inexact else common


def compute_dtype(stored: dtype) -> dtype:
    """The dtype that arithmetic on `stored` is done in."""
    if stored in (torch.float16, torch.bfloat16):
        return torch.float32
    return torch.complex64 if stored is torch.complex32 else stored


def promoting(body: Callable[..., Any], promotion: Promotion) -> Callable[..., Any]:
    """Wraps `body` so that its positional `Tensor` and `Operand` arguments arrive as tensors of one dtype."""
    names = body.__code__.co_varnames[: body.__code__.co_argcount]
    places = [i for i, name in enumerate(names) if body.__annotations__[name].split(" |")[0] in ("Tensor", "Operand")]

    def promoted(*args: Any, **kwargs: Any) -> Any:
        given = [i for i in places if args[i] is not None]
        common = common_dtype(*(args[i] for i in given), promotion=promotion)
        compute = compute_dtype(common)
        cast = list(args)
        for i in given:
            cast[i] = args[i].to(compute) if isinstance(args[i], Tensor) else torch.tensor(args[i], dtype=compute)
        result = body(*cast, **kwargs)
        return result.to(common) if compute is not common and result.dtype is compute else result

    return promoted


def require_in_range(name: str, number: complex, dtype: torch.dtype) -> None:
    """Refuses a finite number that the dtype cannot hold. `fill_` does so for all but half precision."""
    torch.empty((), dtype=dtype).fill_(number)
    if dtype.is_floating_point and torch.finfo(dtype).max < abs(number) < math.inf:
        raise RuntimeError(f"{name}: the value {number} does not fit {dtype}")
