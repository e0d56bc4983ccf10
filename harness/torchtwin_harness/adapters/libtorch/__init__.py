"""PyTorch's C++ API, through the worker in this folder, which is compiled against the installed wheel."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import os
import shlex
from pathlib import Path

import numpy as np

from torchtwin_cases import Data

from ..command.port import Port, built
from ..command.transcript import Dialect, numbers

_FOLDER = Path(__file__).parent
_DTYPES = {"uint8": "UInt8", "bfloat16": "BFloat16", "complex64": "ComplexFloat", "complex128": "ComplexDouble"}


class Cpp(Dialect):
    suffix = ".cpp"
    head = (_FOLDER / "script.cpp.in").read_text().partition("// BODY")[0]
    tail = "\n}"
    declare = "auto {name} = {value};"
    attempt = 'try {{ {statement} }} catch (const std::exception& error) {{ show("error", error); }}'
    show = "show({label}, {value})"
    same = "{}.is_same({})"
    function = "auto {name} = [&]({parameters}) -> torch::Tensor {{"
    parameter = "auto {}"
    nothing = "torch::Tensor()"

    def tensor(self, data: Data) -> str:
        dtype = f"torch::k{_DTYPES.get(data.dtype, data.dtype.capitalize())}"
        trains = ".requires_grad_()" if data.requires_grad else ""
        storage = data.flat() if data.strides is not None else data.array().reshape(-1)
        if storage.dtype.kind == "c":
            pairs = f"torch::tensor(std::vector<double>{_list(storage.view(storage.real.dtype))}, torch::kFloat64)"
            text = f"torch::view_as_complex({pairs}.view({{{storage.size}, 2}})).to({dtype}, false, true)"
        elif storage.dtype.kind == "f" and not data.shape and data.strides is None:
            return f"torch::tensor({_list(storage)[1:-1]}, {dtype})" + trains
        else:
            element = "double" if storage.dtype.kind == "f" else "int64_t"
            text = f"torch::tensor(std::vector<{element}>{_list(storage)}, {dtype})"
        if data.strides is not None:
            text += f".as_strided({_list(data.shape)}, {_list(data.strides)}, {data.offset}).detach()"
        elif len(data.shape) != 1:
            text += f".view(at::IntArrayRef{_list(data.shape)}).clone()"
        return text + trains

    def file(self, content: bytes) -> str:
        text = "".join(chr(byte) if chr(byte).isalnum() and byte < 128 else f"\\{byte:03o}" for byte in content)
        return f'std::string("{text}", {len(content)})'


def _list(values: np.ndarray | tuple[int, ...]) -> str:
    return "{" + numbers(np.asarray(values), "NAN", "INFINITY").replace(str(-(2**63)), "INT64_MIN") + "}"


def compile_command(source: Path, program: str) -> list[str]:
    """The command that builds a program against the wheel's libtorch, with the compiler that `CXX` names."""
    if (found := importlib.util.find_spec("torch")) is None or found.origin is None:
        raise ImportError("libtorch comes with PyTorch's wheel, which is not installed")
    root = Path(found.origin).parent
    includes = [f"-I{root / folder}" for folder in ("include", "include/torch/csrc/api/include")]
    libraries = [f"-L{root / 'lib'}", f"-Wl,-rpath,{root / 'lib'}", "-ltorch_cpu", "-lc10"]
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    return [*compiler, "-std=c++20", "-O0", "-w", *includes, str(source), "-o", program, *libraries]


class Libtorch(Port):
    dialect = Cpp()

    def __init__(self, device: str | None = None) -> None:
        command = compile_command(_FOLDER / "worker.cpp", "worker")
        sources = [_FOLDER / "worker.cpp", *sorted(_FOLDER.glob("*.h"))]
        folder = built("libtorch", sources, command, {"torch.txt": importlib.metadata.version("torch")})
        super().__init__([folder / "worker"], device)
