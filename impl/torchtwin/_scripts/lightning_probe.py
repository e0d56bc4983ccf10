"""Keeps Lightning from starting MPI in a process that no MPI launcher started.

Wherever mpi4py is installed, as it is with the extra `distributed`, every Trainer imports `mpi4py.MPI` to ask for the
size of the world. That starts MPI, which listens on every interface, and raises if there is no MPI library.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

_MODULES = ("lightning.fabric.plugins.environments.mpi", "lightning_fabric.plugins.environments.mpi")
_LAUNCHERS_VARIABLES = ("PMI_", "PMIX_", "OMPI_COMM_WORLD_")


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _MODULES or any(variable.startswith(_LAUNCHERS_VARIABLES) for variable in os.environ):
            return None
        spec: Any = PathFinder.find_spec(name, path, target)
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_answer(module: Any) -> None:
                execute(module)
                module.MPIEnvironment.detect = staticmethod(lambda: False)

            spec.loader.exec_module = execute_and_answer
        return spec


def answer_without_mpi() -> None:
    sys.meta_path.insert(0, _Finder())
