"""What each line of a function can touch, read from its bytecode."""

from __future__ import annotations

import dataclasses
import dis
import functools
import itertools
import os
import re
from types import CodeType

LIBRARY = os.path.dirname(os.path.dirname(__file__)) + os.sep
# These read `__dict__` only for keys that they spell out, or that name the attribute being looked up.
_TIDY_FILES = (os.path.join(LIBRARY, "nn", "modules", "module.py"), os.path.join(LIBRARY, "_dynamo", "eval_frame.py"))
_TIDY_NAMES = ("__dict__", "vars", "_part_finders", "_get_ident")  # no finder is set while a call is recorded
# A tensor's history, which no guard covers, and the ways to objects that no name leads to.
UNGUARDED = frozenset(
    """grad _grad grad_fn grad_dtype is_leaf output_nr retains_grad _version _base _backward_hooks
    _post_accumulate_grad_hooks __dict__ __globals__ __builtins__ __closure__ __subclasses__ __traceback__ __defaults__
    __kwdefaults__ __reduce__ __reduce_ex__ __getstate__ gi_frame""".split()  # noqa: SIM905
)
LOOK_UPS = ("__getattribute__", "__getattr__", "__setattr__", "__delattr__")
_LOADS = {"LOAD_ATTR", "LOAD_METHOD"}
_LOCAL_LOADS = ("LOAD_FAST", "LOAD_DEREF")
_ATTRIBUTE_OPS = {*_LOADS, "LOAD_SUPER_ATTR", "STORE_ATTR", "DELETE_ATTR", "IMPORT_FROM"}
_GLOBAL_OPS = {"LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL"}
_UNFOLLOWED_OPS = {"LOAD_BUILD_CLASS", "LOAD_NAME", "MATCH_CLASS", "GET_AWAITABLE"}


@dataclasses.dataclass
class Line:
    attributes: set[str] = dataclasses.field(default_factory=set)
    #: A global, and the attributes that are taken of it one after another, as in `torch.nn.functional.relu`.
    paths: set[tuple[str, ...]] = dataclasses.field(default_factory=set)
    imports: list[str] = dataclasses.field(default_factory=list)
    opened: set[str] = dataclasses.field(default_factory=set)  # local variables whose `__dict__` is taken
    identified: set[str] = dataclasses.field(default_factory=set)  # and those whose `id` is
    inspectors: set[str] = dataclasses.field(default_factory=set)  # `id` and `vars`, where used only so
    assigned: set[str] = dataclasses.field(default_factory=set)
    names_by_variable: bool = False  # a local string may be an attribute's name
    obstacle: str | None = None


def _takes_variables(following: list[dis.Instruction]) -> bool:
    """Whether the call that these instructions start with has only variables and constants for arguments."""
    for instruction in following:
        if "CALL" in instruction.opname:
            return True
        if not instruction.opname.startswith(("LOAD_FAST", "LOAD_CONST", "LOAD_DEREF", "PUSH_NULL")):
            return False
    return False


def _variables(instruction: dis.Instruction) -> tuple[str, ...]:
    """From Python 3.13 on, one instruction may have two."""
    return instruction.argval if type(instruction.argval) is tuple else (instruction.argval,)


@functools.lru_cache(2048)
def read_lines(code: CodeType, filename: str) -> tuple[dict[int | None, Line], bool]:
    """What each line names, and whether the code catches errors. Equal code may come from different files."""
    number_at = {offset: number for start, end, number in code.co_lines() for offset in range(start, end, 2)}
    everything = list(dis.get_instructions(code))
    instructions = [item for item in everything if item.opname != "EXTENDED_ARG"]
    # Nothing but the instruction before leads to these, and it is on the same line.
    continuing: set[int] = set()
    for before, item in itertools.pairwise(everything):
        is_next = not item.is_jump_target and number_at[item.offset] == number_at[before.offset]
        if is_next and (before.opname != "EXTENDED_ARG" or before.offset in continuing):
            continuing.add(item.offset)

    def is_step(item: dis.Instruction) -> bool:
        return item.opname in _LOADS and item.offset in continuing and not _is_special(item.argval)

    def sole_variable(place: int) -> str | None:
        """The local variable that is the only argument of the call whose arguments start here."""
        argument, call = (*instructions[place : place + 2], instructions[-1])[:2]
        is_call = call.opname in ("PRECALL", "CALL", "CALL_FUNCTION") and call.arg == 1
        is_variable = argument.opname.startswith(_LOCAL_LOADS) and type(argument.argval) is str
        return argument.argval if is_call and is_variable and {argument.offset, call.offset} <= continuing else None

    is_tidy, is_ours = filename in _TIDY_FILES, filename.startswith(LIBRARY)
    lines: dict[int | None, Line] = {}
    catches, skipped = False, 0
    for place, item in enumerate(instructions):
        line, op, name = lines.setdefault(number_at[item.offset], Line()), item.opname, item.argval
        before = instructions[place - 1]
        if place < skipped or (is_tidy and name in _TIDY_NAMES) or (is_ours and op in _GLOBAL_OPS and name == "id"):
            continue
        if op in _LOADS and name == "__dict__" and item.offset in continuing and before.opname.startswith(_LOCAL_LOADS):
            line.opened.add(_variables(before)[-1])
        elif op == "LOAD_GLOBAL" and name in ("id", "vars") and (variable := sole_variable(place + 1)):
            line.inspectors.add(name)
            (line.identified if name == "id" else line.opened).add(variable)
        elif op in _ATTRIBUTE_OPS:
            line.attributes.add(name)
            line.names_by_variable |= name in LOOK_UPS
            is_blind = name in LOOK_UPS and not _takes_variables(instructions[place + 1 :])
            if name in UNGUARDED or is_blind or (op == "STORE_ATTR" and name in ("data", "requires_grad")):
                line.obstacle = f"uses .{name}"
        elif op in _GLOBAL_OPS:
            following = itertools.islice(instructions, place + 1, None) if op == "LOAD_GLOBAL" else ()
            steps = [step.argval for step in itertools.takewhile(is_step, following)]
            line.paths.add((name, *steps))
            skipped = place + 1 + len(steps)
        elif op.startswith(("STORE_FAST", "STORE_DEREF")):
            line.assigned.update(_variables(item))
        elif op == "LOAD_CONST" and type(name) is str and (is_tidy or line.names_by_variable):
            line.attributes.add(name)
        elif op == "LOAD_CONST" and type(name) is str and "{" in name:  # perhaps for `str.format`
            line.attributes.update(re.findall(r"\.(\w+)", name))
        elif op == "IMPORT_NAME":
            line.imports.append("." * instructions[place - 2].argval + name)
        elif op in _UNFOLLOWED_OPS:
            line.obstacle = "defines or matches a class, or awaits"
        catches |= op == "SETUP_FINALLY" or (op == "PUSH_EXC_INFO" and "WITH" not in instructions[place + 1].opname)
    catches |= code.co_name == "__exit__"  # it runs after an error too
    return lines, catches and not is_ours


def _is_special(name: str) -> bool:
    return name in UNGUARDED or name.startswith("__")
