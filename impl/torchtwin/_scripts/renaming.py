"""Gives our modules, classes and functions PyTorch's `__name__` and `__module__`.

Other libraries branch on those, and pickles store them.
"""

from contextlib import suppress
from types import FunctionType, ModuleType

from .._names.module_names import to_ours, to_pytorch

# What plain pickles take from a private module that is not its home here.
_PICKLED_FROM = {"_rebuild_from_type_v2": "torch._tensor", "_get_layout": "torch.serialization"}


def rename(module: ModuleType, name: str) -> None:
    """What a public module takes from a private one is named after the public one, which PyTorch has too."""
    module.__name__ = name
    exported = () if "._" in name else vars(module).get("__all__", ())
    for key, member in list(vars(module).items()):
        if not isinstance(member, type | FunctionType) or not isinstance(home := member.__module__, str):
            continue
        home = to_pytorch(home) or home
        if to_ours(home) is None:
            continue
        if key in _PICKLED_FROM:
            home = _PICKLED_FROM[key]
        elif "._" in home and key in exported and key == member.__qualname__:
            home = name
        with suppress(TypeError):  # the types of ops cannot be changed
            member.__module__ = home
