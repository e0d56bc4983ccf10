"""The dtypes of quantized tensors, and the schemes that give their integers a meaning."""

from __future__ import annotations

from torchtwin._core import dtypes
from torchtwin._core.layouts import _Constant


class qscheme(_Constant):
    """Whether a scale and a zero point serve a tensor or a channel, and whether an observer centres them on zero."""

    __module__ = "torchtwin"


class quantized_dtype(dtypes.dtype):
    """Only the functions that make quantized tensors take one. The error of any other names this class."""

    __module__ = "torchtwin"
    __slots__ = ()


per_tensor_affine = qscheme("per_tensor_affine")
per_tensor_symmetric = qscheme("per_tensor_symmetric")
per_channel_affine = qscheme("per_channel_affine")
per_channel_symmetric = qscheme("per_channel_symmetric")
per_channel_affine_float_qparams = qscheme("per_channel_affine_float_qparams")

qint8 = quantized_dtype("qint8", 1)
quint8 = quantized_dtype("quint8", 1)
qint32 = quantized_dtype("qint32", 4)

#: The dtype of the integers that each stores. The C++ core knows only those.
LEVEL_DTYPES: dict[dtypes.dtype, dtypes.dtype] = {qint8: dtypes.int8, quint8: dtypes.uint8, qint32: dtypes.int32}
