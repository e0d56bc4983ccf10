"""PaddlePaddle, through the names of PyTorch's that it offers."""

from typing import Any

from torchtwin_cases import Adapter, Data

# Where a name of Paddle's own differs from PyTorch's, as `sort` does, `paddle.compat` has PyTorch's form.
_BINDING = """\
import paddle, types
def overlay(own, compat, **more):
    return types.SimpleNamespace(**vars(own) | {n: getattr(compat, n) for n in compat.__all__} | more)
F = overlay(paddle.nn.functional, paddle.compat.nn.functional)
target = overlay(paddle, paddle.compat, nn=overlay(paddle.nn, paddle.compat.nn, functional=F))"""


class Paddle(Adapter):
    """Paddle takes PyTorch's spelling itself, so this only makes inputs. The device is one of Paddle's."""

    # Its checks in C++ raise whichever class their macro names.
    unobservable = frozenset({"exception_type", "warning", "version", "leak", "random"})

    def __init__(self, device: str | None = None) -> None:
        scope: dict[str, Any] = {}
        exec(_BINDING, scope)
        super().__init__(scope["target"])
        self._paddle, self._place = scope["paddle"], device or "cpu"

    @property
    def script_import(self) -> str:
        return f"{_BINDING}\npaddle.set_device({self._place!r})"

    def reset(self) -> None:
        self.module.set_device(self._place)
        self.module.set_grad_enabled(True)
        self.module.set_default_dtype("float32")
        self._paddle.seed(0)

    def memory(self, tensor: Any) -> int | None:
        return None if 0 in tensor.shape else int(tensor.data_ptr() - tensor.offset)

    def make(self, data: Data) -> Any:
        flat = data.flat().copy()
        tensor = self.module.to_tensor(flat if data.strides is not None else flat.reshape(data.shape))
        tensor = tensor.astype(self.lookup(data.dtype))
        if data.strides is not None:  # its offset counts bytes
            tensor = tensor.as_strided(data.shape, data.strides, data.offset * tensor.element_size()).detach()
        tensor.stop_gradient = not data.requires_grad
        return tensor
