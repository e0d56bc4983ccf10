"""Writing an archive: a module's code and constants, and its attributes as they are now."""

import ast
import itertools
import pickle
import struct
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

import torchtwin
from torchtwin import Tensor

from ..serialization._archive import ArchiveWriter, bytes_of
from ..serialization._files import File, replacing
from ..serialization._names import pytorch_name
from ..serialization._pickling import reduce_plain
from ..serialization._storages import SavedStorages
from ..serialization._zip_format import write_storages
from ..storage import TypedStorage
from ._eager import cannot_save
from ._interpreter import Instance, has_type
from ._module import ScriptModule
from ._source import Class, EnumMember, Program, split_type
from ._traced import ScriptFunction


def save(m: Any, f: File, _extra_files: dict[str, str | bytes] | None = None) -> None:
    """Write a traced or loaded module, or a traced function, with its current weights. A save to a path is atomic."""
    m = m._module if isinstance(m, ScriptFunction) else m
    if not isinstance(m, ScriptModule):
        cannot_save()
    m = m._as_archive()
    pickler, records, constants = _Pickler(m._program), dict(m._program.records), m._program.constant_storages
    data = pickler.dumps(m)
    if "constants.pkl" not in records:  # It was traced here.
        second = _Pickler(m._program)
        records["constants.pkl"] = second.dumps(m._program.constants)
        constants = {key: storage.untyped() for key, storage in second.storages.by_key.items()}
    with replacing(f) as stream, ArchiveWriter(stream) as archive:
        archive.write("data.pkl", data)
        write_storages(archive, pickler.storages)
        for name, contents in records.items():
            archive.write(name, contents, compress=name.startswith("code/"))
        for key, storage in constants.items():
            archive.write(f"constants/{key}", bytes_of(storage))
        for name, extra in (_extra_files or {}).items():
            archive.write(f"extra/{name}", extra.encode() if isinstance(extra, str) else extra)


class _Pickler:
    """PyTorch reads these pickles in C++, with few instructions, and needs each list and dict tagged with its type."""

    def __init__(self, program: Program) -> None:
        self.storages = SavedStorages()
        self._program = program
        self._out = bytearray()
        self._memo: dict[int, tuple[int, Any]] = {}

    def dumps(self, value: Any) -> bytes:
        self._value(value)
        return pickle.PROTO + b"\x02" + self._out + pickle.STOP

    def _value(self, value: Any, annotation: ast.expr | None = None) -> None:
        head, inner = split_type(annotation)
        if head in ("Optional", "Union") and value is not None:
            self._value(value, next((option for option in inner if has_type(value, option)), inner[0]))
        elif id(value) in self._memo:
            self._out += pickle.LONG_BINGET + struct.pack("<I", self._memo[id(value)][0])
        elif isinstance(value, Instance | Tensor | list | dict):
            self._shared(value, annotation)
            self._out += pickle.LONG_BINPUT + struct.pack("<I", len(self._memo))
            self._memo[id(value)] = len(self._memo), value
        elif isinstance(value, tuple):
            cls = self._program.definitions.get(head)
            types = list(cls.fields.values()) if isinstance(cls, Class) else inner
            self._marked(itertools.zip_longest(value, types), pickle.TUPLE)
        else:
            self._atom(value)

    def _shared(self, value: Any, annotation: ast.expr | None) -> None:
        if isinstance(value, Instance):
            self._instance(value)
        elif isinstance(value, Tensor):
            rebuild, args = reduce_plain(value.resolve_conj().resolve_neg())
            self._call(pytorch_name(rebuild), args)
        elif isinstance(value, OrderedDict) and annotation is None:  # A tensor's hooks.
            self._call(("collections", "OrderedDict"), ())
        else:
            self._container(value, annotation)

    def _container(self, value: list[Any] | dict[Any, Any], annotation: ast.expr | None) -> None:
        head, inner = split_type(annotation)
        if annotation is None or head != ("List" if isinstance(value, list) else "Dict"):
            raise RuntimeError(f"jit.save: a {type(value).__name__} is held where the code declares no such type")
        self._global(("torch.jit._pickle", "restore_type_tag"))
        if isinstance(value, list):
            self._out += pickle.EMPTY_LIST
            self._marked(((item, inner[0]) for item in value), pickle.APPENDS)
        else:
            self._out += pickle.EMPTY_DICT
            self._marked((typed for pair in value.items() for typed in zip(pair, inner)), pickle.SETITEMS)
        self._atom(ast.unparse(annotation))
        self._out += pickle.TUPLE2 + pickle.REDUCE

    def _instance(self, instance: Instance) -> None:
        cls = instance._class
        self._global(cls.name.rsplit(".", 1))
        self._out += pickle.EMPTY_TUPLE + pickle.NEWOBJ
        if "__getstate__" in cls.methods:
            self._value(instance._run("__getstate__"), cls.methods["__getstate__"].tree.returns)
        else:
            self._out += pickle.EMPTY_DICT
            pairs = (((name, None), (instance._read(name), annotation)) for name, annotation in cls.fields.items())
            self._marked((typed for pair in pairs for typed in pair), pickle.SETITEMS)
        self._out += pickle.BUILD

    def _atom(self, value: Any) -> None:
        match value:
            case None:
                self._out += pickle.NONE
            case bool():
                self._out += pickle.NEWTRUE if value else pickle.NEWFALSE
            case int():
                self._out += pickle.LONG1 + struct.pack("<Bq", 8, value)
            case float():
                self._out += pickle.BINFLOAT + struct.pack(">d", value)
            case str():
                self._out += pickle.BINUNICODE + struct.pack("<I", len(value.encode())) + value.encode()
            case complex():
                self._call(("builtins", "complex"), (value.real, value.imag))
            case torchtwin.device():
                self._call(("torch", "device"), (str(value),))
            case EnumMember():
                self._global(value.owner.rsplit(".", 1))
                self._atom(value.value)
                self._out += pickle.REDUCE
            case TypedStorage():
                self._value(self.storages.refer_to(value))
                self._out += pickle.BINPERSID
            case type() if issubclass(value, TypedStorage):
                self._global(pytorch_name(value))
            case _:
                raise RuntimeError(f"jit.save: a {type(value).__name__} cannot go into a TorchScript archive")

    def _marked(self, items: Iterable[tuple[Any, ast.expr | None]], closing: bytes) -> None:
        self._out += pickle.MARK
        for value, annotation in items:
            self._value(value, annotation)
        self._out += closing

    def _global(self, name: Any) -> None:
        self._out += pickle.GLOBAL + "{}\n{}\n".format(*name).encode()

    def _call(self, name: Any, args: tuple[Any, ...]) -> None:
        self._global(name)
        self._value(args)
        self._out += pickle.REDUCE
