"""Opening a TorchScript archive: `code/` holds the classes, `data.pkl` the module, `constants.pkl` inlined tensors."""

import io
import os
import pickle
from collections import Counter, OrderedDict
from typing import Any

import torchtwin

from .. import _utils
from .._names.gaps import gap
from ..serialization import _limits
from ..serialization._allowed import STANDARD
from ..serialization._archive import ArchiveReader
from ..serialization._files import File, describe_foreign, opened
from ..serialization._storages import LoadedStorages, MapLocation
from ..serialization._unpickling import GuardedUnpickler
from ..serialization._zip_format import storages_in
from ._interpreter import Instance
from ._module import ScriptModule
from ._source import Class, Program, dotted

_MAKERS = (*_utils._PLAIN_REBUILDERS, OrderedDict, complex, torchtwin.device)


def _untagged(container: Any, *tag: str) -> Any:
    """Lists and dicts come wrapped in a note of their type, which the classes' annotations repeat."""
    return container


class _Unpickler(GuardedUnpickler):
    def __init__(self, program: Program, data: bytes, storages: LoadedStorages) -> None:
        super().__init__(io.BytesIO(data), storages.resolve, encoding="utf-8")
        self._program = program

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch.jit._pickle" and (name == "restore_type_tag" or name.endswith("list")):
            return _untagged
        found = self._program.definitions.get(f"{module}.{name}") or STANDARD.get((module, name))
        if found is None:
            raise gap(f"{module}.{name} in a TorchScript archive")
        return found

    def call(self, function: Any, args: tuple[Any, ...]) -> Any:
        if isinstance(function, Class) and function.base == "Enum":
            self.spend(args)
            return {member.value: member for member in function.members().values()}[args[0]]
        if function is _untagged:
            return _untagged(*args)
        if not any(function is maker for maker in _MAKERS):
            raise pickle.UnpicklingError("load: the archive's data calls something that makes no TorchScript value")
        self.require_usual(function, args)
        return function(*args)

    def create(self, cls: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Instance:
        if not isinstance(cls, Class):
            raise pickle.UnpicklingError("load: the archive's data uses a class that its code does not define")
        return ScriptModule._empty(self._program, cls) if cls.base == "Module" else Instance(self._program, cls)

    def build(self, obj: Any, state: Any) -> None:
        if not isinstance(obj, Instance):
            raise pickle.UnpicklingError(f"load: the archive's data sets the state of a {type(obj).__name__}")
        if "__setstate__" in obj._class.methods:
            obj._run("__setstate__", state)
            return
        for name, annotation in obj._class.fields.items():
            declared = self._program.definitions.get(dotted(annotation))
            named = declared.tuple_type if isinstance(declared, Class) else None
            if not isinstance(state, dict) or name not in state or (named and not isinstance(state[name], tuple)):
                field = f"{obj._class.name:.200}.{name:.200}"
                raise pickle.UnpicklingError(f"load: the archive's data has no fit value for {field}")
            obj._write(name, state[name] if named is None else named(*state[name]))


def read_module(archive: ArchiveReader, map_location: MapLocation) -> ScriptModule:
    if "constants.pkl" not in archive:
        raise RuntimeError("jit.load: this is a checkpoint, not a TorchScript archive; open it with load")
    if archive.foreign_byte_order:
        raise gap("opening a TorchScript archive of the other byte order")
    kept = ("constants.pkl", "version", ".data/version")
    program = Program({name: archive.read(name) for name in archive if name in kept or name.startswith("code/")})
    storages = storages_in(archive, "constants", map_location)
    program.constants = _Unpickler(program, program.records["constants.pkl"], storages).load()
    program.constant_storages = storages.by_key
    module = _Unpickler(program, archive.read("data.pkl"), storages_in(archive, "data", map_location)).load()
    if not isinstance(module, ScriptModule) or not isinstance(program.constants, tuple):
        raise RuntimeError("jit.load: the archive is damaged: it does not hold a module and a tuple of constants")
    _limit_modules(module)
    return module


def _limit_modules(root: ScriptModule) -> None:
    paths, total = Counter[Any]([root]), 0  # to each module at one depth
    for _ in range(_limits.MODULE_DEPTH):
        above, paths = paths, Counter()
        for module, count in above.items():
            for child in module._modules.values():
                paths[child] += count
        total += paths.total()
        if total > _limits.MODULE_COUNT:
            break
        if not paths:
            return
    raise RuntimeError(
        f"jit.load: modules may nest {_limits.MODULE_DEPTH} deep and number {_limits.MODULE_COUNT}, "
        "but the archive has more, or has one inside itself"
    )


def load(f: File, map_location: MapLocation = None, _extra_files: dict[str, Any] | None = None) -> ScriptModule:
    """Open a scripted or traced module. Each key of `_extra_files` gets the bytes that were saved under that name."""
    if isinstance(f, str | os.PathLike) and not os.path.isfile(f):
        raise ValueError(f"jit.load: there is no file {os.fspath(f)!r}")
    with opened(f) as (stream, head):
        if not ArchiveReader.recognises(head):
            raise RuntimeError(f"jit.{describe_foreign(head, 'a TorchScript archive')}")
        archive = ArchiveReader(stream)
        for name in _extra_files or {}:
            if _extra_files is not None and f"extra/{name}" in archive:
                _extra_files[name] = archive.read(f"extra/{name}")
        return read_module(archive, map_location)
