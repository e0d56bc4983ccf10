"""Reading and writing dense tensors only where a sparse gradient has entries."""

from torchtwin import Tensor


class TouchedRows:
    """The distinct positions of a sparse gradient, and its summed `values` there."""

    def __init__(self, grad: Tensor) -> None:
        grad = grad.coalesce()
        self.values = grad.values()
        self._index = tuple(grad.indices())

    def read(self, dense: Tensor) -> Tensor:
        return dense[self._index]

    def add(self, dense: Tensor, values: Tensor) -> None:
        dense[self._index] += values.reshape(dense.shape) if not self._index else values
