"""The namespaces of the ops that `library.custom_op` has defined. PyTorch's own, such as `aten`, are missing."""

from ._names.lazy import namespace

__all__: list[str] = []
__getattr__, __dir__ = namespace(__name__)
