"""The lines of a library's own source that a case has run, and their values."""

import math
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from torchtwin_cases.tensors import Data, Recipe

_VARIABLE = re.compile(r"\bv\d+\b")
_IMPORT = re.compile(r"((?:from \S+ )?import )([\w., ]+)$")
_LONGEST_LITERAL = 300


class Code(str):
    """Source text, which stays as it is inside a list or a tuple that is printed."""

    def __repr__(self) -> str:
        return str.__str__(self)


class Transcript:
    """Each variable is bound once, so any of them can be written again as a function of earlier ones."""

    def __init__(self, imports: str) -> None:
        self._imports = f"from math import inf, nan\nimport numpy as np\n{imports}"
        #: A file that holds the script so far before each line runs, and so outlasts a crash.
        self.journal: Path | None = None
        self._modules: dict[str, Any] = {}
        exec(self._imports, self._modules)
        self.clear()

    def clear(self) -> None:
        self.values = dict(self._modules)
        self._lines: list[str] = []
        self._tracked: dict[str, str] = {}
        self._count = 0
        self._large: dict[str, Data] = {}  # by variable, the tensors that are too large for a literal

    def bind(self, source: str, tracked: bool = False) -> Code:
        """Run an expression and name its value. A gradient flows only through what is tracked."""
        self._count += 1
        name = Code(f"v{self._count}")
        self.do(f"{name} = {source}")
        if tracked:
            self._tracked[name] = source
        return name

    def do(self, statement: str) -> None:
        self._note(statement)
        exec(statement, self.values)

    def show(self, source: str) -> Any:
        """The value of an expression that the script will print."""
        self._note(f"print(repr({source}))")
        return eval(source, self.values)

    def _note(self, line: str) -> None:
        self._lines.append(line)
        if self.journal:
            self.journal.write_text(self.script())

    def constant(self, array: np.ndarray, origin: Data) -> str:
        """Code for a NumPy array, which holds the elements or the storage of `origin`."""
        if not array.size:
            return f"np.zeros({array.shape}, {array.dtype.name!r})"
        if array.size <= _LONGEST_LITERAL:
            return f"np.array({_nested(array)}, {array.dtype.name!r})"
        self._count += 1
        self._large[f"array{self._count}"] = origin
        self.values[f"array{self._count}"] = array.copy()
        return f"array{self._count}"

    def ancestors(self, name: str) -> set[str]:
        """The variable and all that it follows from through tracked ones."""
        found, pending = set(), [name]
        while pending:
            if (current := pending.pop()) not in found:
                found.add(current)
                pending += _VARIABLE.findall(self._tracked.get(current, ""))
        return found

    def replay(self, name: str, inputs: Collection[str]) -> str:
        """The body of a lambda that computes a variable afresh from `inputs`."""
        needed, fresh, steps = self.ancestors(name), set(inputs), []
        for variable, source in self._tracked.items():
            if variable in needed and variable not in fresh and fresh.intersection(_VARIABLE.findall(source)):
                fresh.add(variable)
                steps.append((variable, source))
        if len(steps) <= 1:
            return steps[0][1] if steps else name
        return f"({', '.join(f'{variable} := {source}' for variable, source in steps)})[-1]"

    def script(self) -> str:
        """All the lines, or nothing if a large input does not follow from a seed."""
        drawn = [_drawn(name, self.values[name], origin) for name, origin in self._large.items()]
        lines = [*self._imports.split("\n"), *drawn, *self._lines]
        used = set(re.findall(r"\w+", " ".join(line for line in lines if not _IMPORT.match(line))))
        return "".join(f"{kept}\n" for line in lines if (kept := _needed(line, used))) if all(drawn) else ""


def _drawn(name: str, array: np.ndarray, origin: Data) -> str:
    """The line that draws a large array anew, if one does. The library is left to round it to bfloat16."""
    recipe = origin.storage
    if not isinstance(recipe, Recipe) or not np.array_equal(array.reshape(-1), origin.flat()):
        return ""
    count = recipe.count * (2 if array.dtype.kind == "c" else 1)
    draws = f"np.random.RandomState({recipe.seed}).uniform({recipe.low}, {recipe.high}, {count})"
    values = {"f": draws, "c": f"{draws}.view(complex)"}.get(array.dtype.kind, f"np.floor({draws})")
    return f"{name} = {values}.astype({array.dtype.name!r})" + (f".reshape{array.shape}" if array.ndim > 1 else "")


def _needed(line: str, used: set[str]) -> str:
    """The line; of an import, only the names that are used."""
    if not (match := _IMPORT.match(line)):
        return line
    names = [name for name in match[2].split(", ") if name.split()[-1].partition(".")[0] in used]
    return match[1] + ", ".join(names) if names else ""


def number(value: Any) -> str:
    if isinstance(value, complex | np.complexfloating):
        return f"complex({number(value.real)}, {number(value.imag)})"
    return "-nan" if value != value and math.copysign(1, value) < 0 else str(value)


def _nested(array: Any) -> str:
    return f"[{', '.join(map(_nested, array))}]" if array.ndim else number(array[()])
