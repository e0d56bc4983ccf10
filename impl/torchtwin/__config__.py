"""What scripts print about their build."""

import importlib.metadata

import torchtwin
from torchtwin import _C


def show() -> str:
    """The library's version, and the instruction set of its kernels."""
    ours = importlib.metadata.version("torchtwin")
    return f"torchtwin {ours}, as PyTorch {torchtwin.__version__}\n  - CPU capability usage: {_C._instruction_set()}\n"


def parallel_info() -> str:
    """The size of the thread pool."""
    return f"torchtwin's own pool:\n\tget_num_threads() : {torchtwin.get_num_threads()}\n"
