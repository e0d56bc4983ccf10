"""The statement that asks for a name or calls it, from which to tell whether an error would stop an import."""

import ast
import functools
import linecache
import sys
from types import FrameType

_MACHINERY = ("torchtwin", "_frozen_importlib", "importlib")


@functools.lru_cache(maxsize=8)
def _unguarded_imports(source: str) -> list[tuple[range, list[str]]]:
    """The lines of each import at the top level or under an `if`, and the full names of what it imports."""
    found, pending = [], list[ast.AST](ast.parse(source).body)
    for node in pending:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            found.append((range(node.lineno, (node.end_lineno or 0) + 1), [prefix + one.name for one in node.names]))
        elif isinstance(node, ast.If):
            pending += [*node.body, *node.orelse]
    return found


def _caller() -> FrameType:
    frame = sys._getframe()
    while frame.f_back and (spec := frame.f_globals.get("__spec__")) and spec.name.startswith(_MACHINERY):
        frame = frame.f_back
    return frame


def calling_line() -> str:
    frame = _caller()
    return linecache.getline(frame.f_code.co_filename, frame.f_lineno).strip()


def names_required_by_caller() -> list[str]:
    """What the statement that led here imports, if its module cannot load without that; otherwise nothing."""
    frame = _caller()
    if frame.f_code.co_name != "<module>" or "import " not in calling_line():
        return []
    source = "".join(linecache.getlines(frame.f_code.co_filename))
    return next((names for lines, names in _unguarded_imports(source) if frame.f_lineno in lines), [])
