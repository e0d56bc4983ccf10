"""Stored cases: the files that a run leaves beside its scripts, which `replay` takes and a corpus holds."""

from __future__ import annotations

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


def load(folders: Iterable[str]) -> dict[str, list[Case]]:
    """The cases of the bundled corpus and of `folders`, by id. Each runs along with the other cases of its id."""
    found: dict[str, list[Case]] = {}
    for folder in (BUNDLED, *map(Path, folders)):
        if folder != BUNDLED and not folder.is_dir():
            raise CannotRun(f"there is no corpus folder {folder}")
        for path in sorted(folder.rglob("*.json")):
            id, case = read_case(path)
            found.setdefault(id, []).append(case)
    return found
