"""TorchSharp, through the worker in this folder. `TORCHSHARP_DLL` names the assembly, and .NET's SDK compiles it."""

from __future__ import annotations

import base64
import json
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from torchtwin_cases import Data

from ..command.port import Port, built
from ..command.transcript import Dialect, numbers

_FOLDER = Path(__file__).parent
_DTYPES = {"uint8": "Byte", "bfloat16": "BFloat16", "complex64": "ComplexFloat32", "complex128": "ComplexFloat64"}
#: Compiling and collecting in the background would allocate while a case counts native bytes.
RUNTIME = {
    "runtimeOptions": {
        "framework": {"name": "Microsoft.NETCore.App", "version": "8.0.0"},
        "rollForward": "LatestMajor",
        "configProperties": {
            "System.Runtime.TieredCompilation": False,
            "System.GC.Concurrent": False,
            "System.Globalization.Invariant": True,
        },
    }
}


class CSharp(Dialect):
    suffix = ".cs"
    head, _, _rest = (_FOLDER / "script.cs.in").read_text().partition("// BODY")
    helpers = _rest.strip().split("\n\n")
    declare = "var {name} = {value};"
    attempt = "try {{ {statement} }} catch (Exception error) {{ Show(\"error\", error.Message.Split('\\n')[0]); }}"
    show = "Show({label}, {value})"
    same = "ReferenceEquals({}, {})"
    function = "Func<Tensor> {name} = ({parameters}) => {{"
    parameter = ""
    nothing = "null"
    release = "Release({})"

    def tensor(self, data: Data) -> str:
        dtype = f"ScalarType.{_DTYPES.get(data.dtype, data.dtype.capitalize())}"
        storage = data.flat() if data.strides is not None else data.array().reshape(-1)
        shape = f"new long[] {_list(data.shape if data.strides is None else storage.shape)}"
        element = "double" if storage.dtype.kind in "fc" else "long"
        text = f"Make(new {element}[] {_list(storage.view(storage.real.dtype))}, {shape}, {dtype})"
        if data.strides is not None:
            text += (
                f".as_strided(new long[] {_list(data.shape)}, new long[] {_list(data.strides)}, {data.offset}).detach()"
            )
        return f"new Parameter({text})" if data.requires_grad else text

    def file(self, content: bytes) -> str:
        return f'Convert.FromBase64String("{base64.b64encode(content).decode()}")'

    def discard(self, expression: str) -> str:
        outline = expression
        while (shorter := re.sub(r"\([^()]*\)", "@", outline)) != outline:
            outline = shorter
        is_call = outline.endswith("@") and outline != "@"
        return expression if is_call or " = " in outline else f"_ = {expression}"


def _list(values: np.ndarray | tuple[int, ...]) -> str:
    return "{ " + numbers(np.asarray(values), "double.NaN", "double.PositiveInfinity") + " }"


def dotnet() -> Path:
    found = shutil.which("dotnet", path=os.environ.get("DOTNET_ROOT")) or shutil.which("dotnet")
    if found is None:
        raise ImportError("its worker needs the .NET SDK 8 or later, on the PATH or in DOTNET_ROOT")
    return Path(found).resolve()


def compile_command(sources: Sequence[Path], program: str, *references: Path) -> list[str]:
    """The command that builds a program with the SDK's compiler alone, which needs no project and no packages."""

    def newest(pattern: str) -> Path:
        if not (found := list(dotnet().parent.glob(pattern))):
            raise ImportError(f"its worker needs the .NET SDK, and {dotnet().parent} has no {pattern}")
        return max(found, key=lambda path: [int(number) for number in re.findall(r"\d+", str(path))])

    assemblies = [*sorted(newest("packs/Microsoft.NETCore.App.Ref/*/ref/net*").glob("*.dll")), *references]
    compiler = ["env", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", dotnet(), newest("sdk/*/Roslyn/bincore/csc.dll")]
    options = ["-nologo", "-optimize", f"-out:{program}", *(f"-r:{path}" for path in assemblies)]
    return [str(word) for word in (*compiler, *options, *sources)]


def worker() -> Path:
    """The worker's assembly, which is built on first use."""
    sources = sorted(_FOLDER.glob("*.cs"))
    settings = {"worker.runtimeconfig.json": json.dumps(RUNTIME)}
    return built("torchsharp", sources, compile_command(sources, "worker.dll"), settings) / "worker.dll"


class TorchSharp(Port):
    dialect = CSharp()

    def __init__(self, device: str | None = None) -> None:
        assembly = Path(os.environ.get("TORCHSHARP_DLL", "")).expanduser()
        if not assembly.is_file():
            raise ImportError("set TORCHSHARP_DLL to the path of TorchSharp.dll in a built project's output folder")
        # With diagnostics on, each worker that is killed leaves its sockets in the temporary folder.
        super().__init__(["env", "DOTNET_EnableDiagnostics=0", dotnet(), worker(), assembly.resolve()], device)
