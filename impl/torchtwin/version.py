"""What this build is: PyTorch's API at one version, with no GPU toolkit."""

from ._names.lazy import namespace
from .torch_version import __version__ as _version

__all__ = ["cuda", "debug", "git_version", "hip", "rocm", "xpu"]
__getattr__, __dir__ = namespace(__name__)


__version__ = str(_version)
debug = False
git_version = "unknown"  # Packages take a build without this name for one of Meta's own.
cuda: str | None = None
hip: str | None = None
rocm: str | None = None
xpu: str | None = None
