"""CUDA is not used."""

from collections.abc import Callable
from types import SimpleNamespace

matmul = SimpleNamespace(
    allow_tf32=False,
    allow_fp16_reduced_precision_reduction=True,
    allow_bf16_reduced_precision_reduction=True,
    fp32_precision="none",
)


def is_built() -> bool:
    return False


def _switch() -> tuple[Callable[[bool], None], Callable[[], bool]]:
    state = True

    def enable(enabled: bool) -> None:
        nonlocal state
        state = enabled

    return enable, lambda: state


enable_flash_sdp, flash_sdp_enabled = _switch()
enable_mem_efficient_sdp, mem_efficient_sdp_enabled = _switch()
enable_cudnn_sdp, cudnn_sdp_enabled = _switch()
enable_math_sdp, math_sdp_enabled = _switch()
