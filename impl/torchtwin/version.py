"""What this build is: PyTorch's API at one version, with no GPU toolkit."""

from ._names.lazy import namespace
from .torch_version import __version__ as _version

__all__ = ["cuda", "debug", "hip", "xpu"]
__getattr__, __dir__ = namespace(__name__)


__version__ = str(_version)
debug = False
cuda: str | None = None
hip: str | None = None
xpu: str | None = None
