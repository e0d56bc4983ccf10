"""Our classes and functions go into a pickle under PyTorch's names, and come back from them."""

import contextlib
import importlib
import operator
import sys
from collections.abc import Iterator
from typing import Any

import torchtwin

from .. import _utils
from .._names.gaps import not_found
from .._names.module_names import to_ours, to_pytorch
from .._tensor.storage_classes import _CLASS_OF_DTYPE, TypedStorage
from ..torch_version import TorchVersion

Name = tuple[str, str]
# Their instances are pickled by name.
CONSTANTS = (torchtwin.dtype, torchtwin.qscheme)

# The names that the format itself uses. They must be spelt exactly so to pass PyTorch's `weights_only`.
FORMAT_NAMES: dict[Name, Any] = {
    **{("torch._utils", function.__name__): function for function in _utils._PLAIN_REBUILDERS},
    **{("torch", cls.__name__): cls for cls in _CLASS_OF_DTYPE.values()},
    ("torch._utils", "_rebuild_parameter"): _utils._rebuild_parameter,
    ("torch._utils", "_rebuild_parameter_with_state"): _utils._rebuild_parameter_with_state,
    ("torch._tensor", "_rebuild_from_type_v2"): _utils._rebuild_from_type_v2,
    ("torch.serialization", "_get_layout"): _utils._get_layout,
    ("torch.storage", "TypedStorage"): TypedStorage,
    ("torch.storage", "UntypedStorage"): torchtwin.UntypedStorage,
    ("torch.nn.parameter", "Parameter"): torchtwin.nn.Parameter,
    ("torch.torch_version", "TorchVersion"): TorchVersion,
    ("torch", "Tensor"): torchtwin.Tensor,
    ("torch", "Size"): torchtwin.Size,
    ("torch", "device"): torchtwin.device,
    **{("torch", name): value for name, value in vars(torchtwin).items() if isinstance(value, CONSTANTS)},
}
_FORMAT_NAME_OF = {id(value): name for name, value in FORMAT_NAMES.items()}

# Where PyTorch's compiled functions are found in ours.
_COMPILED = {
    "torch._C": "torch",
    "torch._C._nn": "torch.nn.functional",
    "torch._C._fft": "torch.fft",
    "torch._C._linalg": "torch.linalg",
    "torch._C._special": "torch.special",
}


def _outwards(module: str) -> Iterator[str]:
    while module:
        yield module
        module = module.rpartition(".")[0]


def pytorch_name(obj: Any) -> Name | None:
    """Where PyTorch keeps its counterpart of a dtype, class or function of ours; None for anything else."""
    if isinstance(obj, CONSTANTS):
        return "torch", str(obj).rpartition(".")[2]
    if id(obj) in _FORMAT_NAME_OF:
        return _FORMAT_NAME_OF[id(obj)]
    home, name = getattr(obj, "__module__", None) or "torchtwin", getattr(obj, "__name__", "")
    if not isinstance(home, str) or to_pytorch(home := to_ours(home) or home) is None:
        return None
    if name == "ScriptObject":
        return "torch", name
    for module in (*_outwards(home), "torchtwin.nn.functional"):
        if "._" not in module and getattr(sys.modules.get(module), name, None) is obj:
            return to_pytorch(module) or module, name
    return None


def counterpart(module: str, name: str) -> Any:
    """Our counterpart of a name under `torch`, `torchvision` or `torchaudio`."""
    if (module, name) == ("torch._C", "_VariableFunctionsClass"):  # Ops are pickled as its attributes.
        return torchtwin
    if module in _COMPILED:
        module = _COMPILED[module]
        name = name.removeprefix(module.rpartition(".")[2] + "_")  # `linalg.norm` is saved as `linalg_norm`.
    # A class may live in another file here than in PyTorch, and is then found in a package that holds both.
    candidates = list(_outwards(to_ours(module) or ""))
    for candidate in (candidates[:-1] or candidates) if name[:1].isupper() else candidates[:1]:
        with contextlib.suppress(ModuleNotFoundError, AttributeError):
            return operator.attrgetter(name)(importlib.import_module(candidate))
    raise AttributeError(f"load: {not_found(f'{module}.{name}')}")
