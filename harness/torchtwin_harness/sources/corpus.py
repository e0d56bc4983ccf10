"""Stored cases: the files that a run leaves beside its scripts, which `replay` takes and a corpus holds."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

import torchtwin_cases
from torchtwin_cases import codec
from torchtwin_cases.suite import Case

from ..errors import CannotRun

BUNDLED = Path(torchtwin_cases.__file__).parent / "corpus"


def read_case(path: Path) -> tuple[str, Case]:
    """The id under which a case was found, and the case."""
    try:
        document = codec.loads("case", path.read_bytes())
        return document["id"], document["case"]
    except OSError as error:
        raise CannotRun(f"cannot read the case in {path}: {error.strerror}") from None
    except codec.FormatError as error:
        raise CannotRun(f"cannot read the case in {path}: {error}") from None


def case_files(folder: Path) -> list[Path]:
    """Those at any depth, and behind links to folders too."""

    def refuse(error: OSError) -> None:
        raise CannotRun(f"cannot read the corpus folder {error.filename}: {error.strerror}")

    found, seen = [], set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        found += [Path(parent, name) for name in names if name.lower().endswith(".json")]
    return sorted(found)


def digest(folders: Iterable[str]) -> str:
    """What tells the cases of these folders from others, wherever they are kept; empty if there are none."""
    stored = (read_case(path) for folder in folders for path in case_files(Path(folder)))
    texts = sorted(codec.dumps("case", id=id, case=case) for id, case in stored)
    return hashlib.sha256("".join(texts).encode()).hexdigest()[:12] if texts else ""


def load(folders: Iterable[str]) -> dict[str, list[Case]]:
    """The cases of the bundled corpus and of `folders`, by id. Each runs along with the other cases of its id."""
    found: dict[str, list[Case]] = {}
    for folder in (BUNDLED, *map(Path, folders)):
        if not folder.is_dir():
            raise CannotRun(f"there is no corpus folder {folder}")
        if not (paths := case_files(folder)):
            raise CannotRun(f"the corpus {folder} holds no case; copy the .json file of a finding there")
        for path in paths:
            id, case = read_case(path)
            found.setdefault(id, []).append(case)
    return found
