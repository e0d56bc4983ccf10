"""Which of the library's lines a run's cases execute, and for each line some ids that do."""

import ast
import ctypes
import json
import os
import runpy
import subprocess
import sys
import tempfile
import threading
import warnings
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import coverage
import numpy as np
from copies import is_counted

from torchtwin_cases import run
from torchtwin_harness.judging.judge import is_discarded
from torchtwin_harness.workers import wire

FLAGS = "--coverage -fprofile-update=single"
_WITNESSES = 12  # ids that are kept for each branch of the C++, and five times as many for a line of Python


def measure(copy, source):
    """By file under `impl` and by line, ids that execute it, or None if none does.

    Only lines inside functions count, since an import runs the others. The cases run in this process, without a judge.
    """
    for stale in copy.objects.rglob("*.gcda"):
        stale.unlink()
    tracer = coverage.Coverage(data_file=None, include=[f"{copy.source}/*"], config_file=False)
    forks = _Forks(str(copy.source))
    tracer.start()
    adapter = runpy.run_path(str(copy.adapter))["Copy"]()
    counters, ids = _Counters(adapter.module._C.__file__), source.selected()
    for number, id in enumerate(ids):
        tracer.stop()
        programs = _judged_programs(source, id)
        tracer.start()
        tracer.switch_context(id)
        with warnings.catch_warnings(), forks.traced(id):
            warnings.simplefilter("ignore")
            for program in programs:
                run(program, adapter)
        counters.credit(number)
    tracer.stop()
    counters.write()
    lines = dict(_python_lines(copy, tracer, forks.lines)) | _native_lines(copy, counters, ids)
    return {path: found for path, found in sorted(lines.items()) if is_counted(path) and found}


def _judged_programs(source, id):
    """A guess that PyTorch refuses never reaches a target. A case that looks for leaks judges no result."""
    with source.open(id) as listed:
        cases = [case for case in listed if case.rule.kind != "growth"]
        programs = [wire.pack(case.reference or case.program) for case in cases]
        answers = source.answers.run_packed(programs, [case.timeout for case in cases])
    return [
        case.program
        for case, answer in zip(cases, answers)
        if wire.is_done(answer) or not is_discarded(case, wire.unpack_outcome(answer))
    ]


def _python_lines(copy, tracer, in_forks):
    data, rng = tracer.get_data(), np.random.default_rng(0)
    for path in (copy.source / "torchtwin").rglob("*.py"):
        _, statements, _, missing, _ = tracer.analysis2(str(path))
        contexts, found = data.contexts_by_lineno(str(path)), {}
        functions = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.FunctionDef)]
        inside = {line for node in functions for line in range(node.body[0].lineno, node.end_lineno + 1)}
        for line in sorted(inside.intersection(statements)):
            ids = sorted({*filter(None, contexts.get(line, ())), *in_forks.get((str(path), line), ())})
            found[line] = None if line in missing and not ids else rng.permutation(ids)[: 5 * _WITNESSES].tolist()
        yield str(path.relative_to(copy.source)), found


class _Forks:
    """The lines of Python that ranks and a loader's workers execute. They get killed, so each is logged at once."""

    def __init__(self, source):
        self.lines, self._source, self._log = defaultdict(set), source, None
        os.register_at_fork(after_in_child=self._trace)

    @contextmanager
    def traced(self, id):
        with tempfile.TemporaryFile("a+") as self._log:
            yield
            self._log.seek(0)
            for path, _, line in (text.rpartition(":") for text in self._log):
                self.lines[path, int(line)].add(id)

    def _trace(self):
        seen = set()

        def note(frame, event, _):
            if not (path := frame.f_code.co_filename).startswith(self._source):
                return None
            if (path, frame.f_lineno) not in seen:
                seen.add((path, frame.f_lineno))
                os.write(self._log.fileno(), f"{path}:{frame.f_lineno or 0}\n".encode())
            return note

        if self._log and not self._log.closed:
            sys.settrace(note)
            threading.settrace(note)


class _Counters:
    """GCC's counts of the branches that were taken, read from memory, since writing them after each id is slow."""

    def __init__(self, library):
        listed = subprocess.run(["nm", "-S", library], capture_output=True, text=True, check=True).stdout
        symbols = [(name, int(start, 16), int(size, 16)) for start, size, _, name in _rows_of_four(listed)]
        address_of = {name: start for name, start, _ in symbols}
        self._base = ctypes.cast(ctypes.PyDLL(library).PyInit__C, ctypes.c_void_p).value - address_of["PyInit__C"]
        self._exit = address_of["__gcov_exit"]
        arrays = [(name.removeprefix("__gcov0."), *span) for name, *span in symbols if name.startswith("__gcov0.")]
        first, end = min(start for _, start, _ in arrays), max(start + size for _, start, size in arrays)
        self._counts = np.frombuffer((ctypes.c_char * (end - first)).from_address(self._base + first), np.int64)
        self._of_function = defaultdict(list)
        for name, start, size in arrays:
            self._of_function[name] += range((start - first) // 8, (start + size - first) // 8)
        self._before, self._rng = self._counts.copy(), np.random.default_rng(0)
        self._takers = np.zeros(len(self._counts), int)
        self._witnesses = np.full((len(self._counts), _WITNESSES), -1, np.int32)

    def credit(self, number):
        """Each branch keeps a uniform sample of the ids that took it."""
        taken = np.flatnonzero(self._counts != self._before)
        self._before[taken] = self._counts[taken]
        earlier = self._takers[taken]
        places = np.where(earlier < _WITNESSES, earlier, self._rng.integers(earlier + 1))
        self._witnesses[taken[places < _WITNESSES], places[places < _WITNESSES]] = number
        self._takers[taken] += 1

    def write(self):
        ctypes.CFUNCTYPE(None)(self._base + self._exit)()

    def witnesses(self, functions):
        """One id for each branch of these functions, then a second for each, and so on."""
        found = self._witnesses[[place for name in functions for place in self._of_function[name]]].T.ravel()
        return list(dict.fromkeys(found[found >= 0].tolist()))[: 10 * _WITNESSES]


def _rows_of_four(text):
    return (row for row in map(str.split, text.splitlines()) if len(row) == 4)


def _native_lines(copy, counters, ids):
    """A line counts as executed if it is in any instance of its template, on any instruction set."""
    functions = defaultdict(dict)  # by file and line, those in which it ran
    for notes in copy.objects.glob("CMakeFiles/*.dir/**/*.gcno"):
        printed = subprocess.run(["gcov", "--json-format", "--stdout", notes], capture_output=True, check=True).stdout
        for file in json.loads(printed)["files"]:
            if (path := (copy.objects / file["file"]).resolve()).is_relative_to(copy.source):
                by_line = functions[str(Path(path).relative_to(copy.source))]
                for line in file["lines"]:
                    names = by_line.setdefault(line["line_number"], set())
                    names.update([line.get("function_name", "")] if line["count"] else [])
    return {
        path: {
            line: [ids[n] for n in counters.witnesses(sorted(names))] if names else None for line, names in by.items()
        }
        for path, by in functions.items()
    }
