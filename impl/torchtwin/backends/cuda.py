"""CUDA is not used."""

import contextlib
from collections.abc import Callable, Iterator
from types import SimpleNamespace

from torchtwin._names.lazy import namespace
from torchtwin.nn.attention import SDPBackend, sdpa_kernel

__all__ = [
    "allow_fp16_bf16_reduction_math_sdp",
    "cudnn_sdp_enabled",
    "enable_cudnn_sdp",
    "enable_flash_sdp",
    "enable_math_sdp",
    "enable_mem_efficient_sdp",
    "flash_sdp_enabled",
    "fp16_bf16_reduction_math_sdp_allowed",
    "is_built",
    "math_sdp_enabled",
    "matmul",
    "mem_efficient_sdp_enabled",
    "sdp_kernel",
]
__getattr__, __dir__ = namespace(__name__)


matmul = SimpleNamespace(
    allow_tf32=False,
    allow_fp16_reduced_precision_reduction=True,
    allow_bf16_reduced_precision_reduction=True,
    fp32_precision="none",
)


def is_built() -> bool:
    return False


def _switch(state: bool = True) -> tuple[Callable[[bool], None], Callable[[], bool]]:
    def enable(enabled: bool) -> None:
        nonlocal state
        state = enabled

    return enable, lambda: state


enable_flash_sdp, flash_sdp_enabled = _switch()
enable_mem_efficient_sdp, mem_efficient_sdp_enabled = _switch()
enable_cudnn_sdp, cudnn_sdp_enabled = _switch()
enable_math_sdp, math_sdp_enabled = _switch()
allow_fp16_bf16_reduction_math_sdp, fp16_bf16_reduction_math_sdp_allowed = _switch(False)


@contextlib.contextmanager
def sdp_kernel(
    enable_flash: bool = True, enable_math: bool = True, enable_mem_efficient: bool = True, enable_cudnn: bool = True
) -> Iterator[None]:
    """The older spelling of `nn.attention.sdpa_kernel`."""
    flags = enable_math, enable_flash, enable_mem_efficient, enable_cudnn
    with sdpa_kernel([SDPBackend(code) for code, enabled in enumerate(flags) if enabled]):
        yield
