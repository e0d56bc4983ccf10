"""How a file that we wrote is told from a user's file of the same name. Only the former is ever replaced."""

import os
import re
from pathlib import Path

_PAGE = r"<!doctype html>\n(?s:.*) · torchtwin</title>"
_JSON = r'\{\s*"format":\s*"torchtwin-'

#: What each file starts with, in every release so far.
_MARKS = {
    "report.json": _JSON,
    "report.html": _PAGE,
    "report.md": r"## (✅|☑️|❌) .*\n\n`.*` against `.*`: .* ids pass",
    "junit.xml": r'<\?xml .*\n<testsuites name="torchtwin: ',
    "badge.svg": r'<svg .* aria-label="PyTorch conformance: ',
    "bench.json": _JSON,
    "bench.html": _PAGE,
    "layers.json": _JSON,
    "layers.html": _PAGE,
    "scoreboard.html": _PAGE,
    "scoreboard.md": r"\| Ids that pass \| `",
    "index.json": _JSON,
}
_HEAD = 8192  # characters


def is_foreign(path: Path) -> bool:
    """Whether something has one of our fixed names, and lacks its mark. An empty file holds nothing to lose."""
    if path.name not in _MARKS or not os.path.exists(path):
        return False
    if not path.is_file() or not os.access(path, os.R_OK):
        return True
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        head = file.read(_HEAD)
    return bool(head) and not re.match(_MARKS[path.name], head)
