"""How much of torchtwin the harness reaches: the lines that a standard run executes, and the mutants that it notices.

What the harness does not reach in our library, it cannot check in anyone's. Needs GCC. docs/judging.md has the method.
"""

import argparse
import importlib.util
import json
import random
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import lines
from copies import Copy
from mutants import mutants_of

from torchtwin_harness.commands import options
from torchtwin_harness.errors import CannotRun
from torchtwin_harness.judging.trials import Sides
from torchtwin_harness.sources.suites import SuiteSource
from torchtwin_harness.workers.worker import Worker


def print_coverage(covered):
    executed, total = Counter(), Counter()
    for path, by_line in covered.items():
        for part in (path.split("/")[0], "/".join(path.split("/")[:2]), "all"):
            total[part] += len(by_line)
            executed[part] += sum(ids is not None for ids in by_line.values())
    for part in sorted(total, key=lambda part: (part.count("/") == 0, part == "all", part)):
        print(f"{executed[part] / total[part]:6.1%} {executed[part]:6} of {total[part]:6}  {part}")


def _write(file, text):
    """Python would take its cached bytecode for a source of the same size from the same second."""
    file.write_text(text)
    Path(importlib.util.cache_from_source(file)).unlink(missing_ok=True)


def _witnesses(by_line, line):
    """For a line in a function that was inlined, or that runs at import, those of the nearest lines stand in."""
    nearest = sorted(by_line, key=lambda other: abs(other - line))
    return by_line[line] or list(dict.fromkeys(id for other in nearest for id in (by_line[other] or ())[:30]))[:120]


class Hunt:
    def __init__(self, copy, source, settings):
        self.copy, self.source, self.timeout = copy, source, settings.timeout
        self.spec = replace(settings.target, name=str(copy.adapter))
        self.sound = Worker(settings.target, settings.timeout)

    def noticed_by(self, mutant, ids):
        """The first of the ids that notices the mutant, "" if none does, and None if it is no program."""
        file = self.copy.source / mutant.path
        original, is_native = file.read_text(), file.suffix == ".cpp"
        _write(file, mutant.applied(original))
        try:
            if not (self.copy.build() if is_native else self._is_python(file)):
                return None
            with Worker(self.spec, self.timeout) as worker:
                return next((id for id in ids if self._notices(id, worker)), "")
        except CannotRun:  # it cannot be imported
            return None
        finally:
            _write(file, original)

    def _is_python(self, file):
        try:
            return bool(compile(file.read_text(), file, "exec"))
        except SyntaxError:
            return False

    def _notices(self, id, worker):
        """Whether a case fails that passes on the library as it is."""
        with self.source.open(id) as cases:
            for start in range(0, len(cases), 16):
                trials = Sides(self.source.answers, worker).run(cases[start : start + 16])
                failed = [t.case for t in trials if t.verdict.status not in ("pass", "invalid", "discarded")]
                if any(t.verdict.status == "pass" for t in Sides(self.source.answers, self.sound).run(failed)):
                    return True
        return False


def hunt_mutants(copy, covered, source, settings, count):
    every = [each for path in covered for each in mutants_of(path, (copy.source / path).read_text(), covered[path])]
    random.Random(settings.seed).shuffle(every)
    hunt, tally = Hunt(copy, source, settings), Counter()
    # Python's mutants go first, on a core that no other has touched.
    for mutant in sorted(every[:count], key=lambda mutant: mutant.path.endswith(".cpp")):
        ids = covered[mutant.path][mutant.statement]
        id = "" if ids is None else hunt.noticed_by(mutant, _witnesses(covered[mutant.path], mutant.statement))
        verdict = "unreached" if ids is None else "no program" if id is None else "noticed" if id else "survived"
        tally[verdict] += 1
        print(f"{verdict:10} {mutant.path}:{mutant.line} {id or ''}", flush=True)
        if verdict in ("unreached", "survived"):
            print(f"    - {mutant.old.strip()}\n    + {mutant.new.strip()}")
    hunt.sound.close()
    print(", ".join(f"{number} {verdict}" for verdict, number in tally.most_common()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for a copy of the library, and `lines.json`")
    parser.add_argument("--mutants", type=int, default=0, help="how many to draw, in place of measuring the lines")
    parser.set_defaults(target="torchtwin")
    options.add_selection(parser)
    options.add_reference(parser)
    arguments = parser.parse_args()
    settings, record = options.settings(arguments), arguments.folder / "lines.json"
    with closing(SuiteSource(settings)) as source:
        (copy := Copy(arguments.folder, lines.FLAGS)).refresh()
        if arguments.mutants:
            stored = json.loads(record.read_text())
            covered = {path: {int(line): ids for line, ids in by.items()} for path, by in stored.items()}
            hunt_mutants(copy, covered, source, settings, arguments.mutants)
        else:
            covered = lines.measure(copy, source)
            record.write_text(json.dumps(covered))
            print_coverage(covered)


if __name__ == "__main__":
    main()
