"""The CPU's vector instructions."""

from .. import _C
from .._names.lazy import namespace

__all__ = ["get_cpu_capability"]
__getattr__, __dir__ = namespace(__name__)


def get_cpu_capability() -> str:
    """The instruction set that the kernels use: "AVX512", "AVX2" or "DEFAULT"."""
    # PyTorch counts the extensions of a set as that set.
    chosen = _C._instruction_set().replace("avx_vnni", "avx2").split("_")[0].upper()
    return chosen if chosen.startswith("AVX") else "DEFAULT"
