"""What this build is: PyTorch's API at one version, with no GPU toolkit."""

from .torch_version import __version__ as _version

__version__ = str(_version)
debug = False
cuda: str | None = None
hip: str | None = None
xpu: str | None = None
