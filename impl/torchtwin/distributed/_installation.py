"""Finds an MPI library, and the `mpiexec` that belongs to it."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

_ADVICE = "run: pip install 'torchtwin[distributed]'"
_LIBRARY = "MPI4PY_LIBMPI"

#: Confines MPI to shared memory, so that a job on one host listens on no port.
ONE_HOST = {"UCX_TLS": "self,sm", "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "^tcp,ofi,uct,openib,usnic"}


def has_mpi4py() -> bool:
    return importlib.util.find_spec("mpi4py") is not None


def require_mpi4py() -> None:
    if not has_mpi4py():
        raise RuntimeError(f"several ranks need mpi4py, which is not installed; {_ADVICE}")


def _in_wheel(name: str) -> str | None:
    """A file of MPICH's wheel."""
    try:
        files = importlib.metadata.files("mpich") or []
    except importlib.metadata.PackageNotFoundError:
        return None
    return next((os.path.abspath(str(file.locate())) for file in files if file.name == name), None)


def local_mpiexec(ranks: int) -> tuple[list[str], dict[str, str]]:
    """The words that start ranks on this host alone, and the variables that those ranks need.

    The wheel's `mpiexec.gforker` comes first, since it opens no port; the usual `mpiexec` listens on every interface.
    """
    require_mpi4py()
    variables = {name: value for name, value in ONE_HOST.items() if name not in os.environ}
    if _LIBRARY not in os.environ and (program := _in_wheel("mpiexec.gforker")):
        variables[_LIBRARY] = _in_wheel("libmpi.so.12") or ""
    else:
        program = shutil.which("mpiexec.gforker") or shutil.which("mpiexec")
    if program is None:
        raise RuntimeError(f"several ranks need mpiexec, which was not found; {_ADVICE}")
    # Open MPI would bind each rank to one core, and refuse more ranks than cores. The others would span a Slurm job.
    variables |= {"OMPI_MCA_hwloc_base_binding_policy": "none", "OMPI_MCA_rmaps_base_oversubscribe": "1"}
    variables |= {"PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe", "PRTE_MCA_ras": "^slurm"}
    return [program, "-n", str(ranks)], variables | {"HYDRA_RMK": "user", "HYDRA_LAUNCHER": "fork"}


def _library(launcher: str) -> str | None:
    """The site's if it is on the search path or its `mpiexec` started us, and else the wheel's."""
    names = {"Open MPI": ["libmpi.so.40"], "MPICH": ["libmpi.so.12"]}.get(launcher, ["libmpi.so.12", "libmpi.so.40"])
    for folder in filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)):
        for name in names:
            if os.path.exists(path := os.path.join(folder, name)):
                return path
    if launcher == "Open MPI":
        beside = os.path.join(os.path.dirname(os.path.realpath(shutil.which("ompi_info") or "/")), "../lib", names[0])
        return beside if os.path.exists(beside) else names[0]
    return _in_wheel("libmpi.so.12")


@contextmanager
def variables_set(variables: Mapping[str, str]) -> Iterator[None]:
    """For MPI to read as it starts. The programs that this one runs later must not inherit them."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def library_variables(launcher: str) -> dict[str, str]:
    """What makes mpi4py load the library that suits the launcher."""
    library = os.environ.get(_LIBRARY) or _library(launcher)
    return {_LIBRARY: library} if library else {}


def load(launcher: str) -> Any:
    """`mpi4py.MPI`. Unless the program has imported it, MPI is neither started now nor finalized at exit."""
    require_mpi4py()
    if "mpi4py.MPI" not in sys.modules:
        package: Any = importlib.import_module("mpi4py")
        package.rc(initialize=False, finalize=False)
    try:
        with variables_set(library_variables(launcher)):
            return importlib.import_module("mpi4py.MPI")
    except (ImportError, RuntimeError) as error:
        raise RuntimeError(f"mpi4py cannot load an MPI library ({error}); load your site's, or {_ADVICE}") from None
