"""How a file that we wrote is told from a user's file of the same name. Only the former is ever replaced.

A mark at its start says that it was ours. A seal at its end says that nobody has changed or renamed it since.
"""

import hashlib
import os
import re
from pathlib import Path

_PAGE = r"<!doctype html>\n(?s:.*) · torchtwin</title>"
_JSON = r'\{\s*"format":\s*"torchtwin-'

#: What each file starts with, in every release so far.
_MARKS = {
    "report.json": _JSON + 'report"',
    "report.html": _PAGE,
    "report.md": r"## (✅|☑️|❌) .*\n\n`.*` against `.*`: .* ids pass",
    "junit.xml": r'<\?xml .*\n<testsuites name="torchtwin: ',
    "badge.svg": r'<svg .* aria-label="PyTorch conformance: ',
    "bench.json": _JSON + 'benchmark"',
    "bench.html": _PAGE,
    "layers.json": _JSON + 'layers"',
    "layers.html": _PAGE,
    "scoreboard.html": _PAGE,
    "scoreboard.md": r"\| Ids that pass \| `",
    "index.json": _JSON + 'export"',
}
_HEAD = 8192  # characters
_SEAL = re.compile(rb'(?s)(.*)(?:,"seal":"(\w+)"\}|\n<!-- torchtwin seal (\w+) -->)\s*')


def is_foreign(path: Path) -> bool:
    """Whether something has one of our fixed names, and lacks its mark. An empty file holds nothing to lose."""
    if path.name not in _MARKS or not os.path.exists(path):
        return False
    if not path.is_file() or not os.access(path, os.R_OK):
        return True
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        head = file.read(_HEAD)
    return bool(head) and not re.match(_MARKS[path.name], head)


def sealed(name: str, content: bytes) -> bytes:
    """The content of a file, with a seal if it has one of our fixed names."""
    if name not in _MARKS:
        return content
    if name.endswith(".json"):
        body = content.rstrip().removesuffix(b"}")
        return b'%s,"seal":"%s"}\n' % (body, _digest(name, body))
    return b"%s\n<!-- torchtwin seal %s -->\n" % (content, _digest(name, content))


def may_be_edited(path: Path) -> bool:
    """Whether a file with one of our fixed names has a broken seal, or none, as those of the first release."""
    if path.name not in _MARKS or not path.is_file() or not (content := path.read_bytes()):
        return False
    parts = _SEAL.fullmatch(content.replace(b"\r\n", b"\n"))
    return not parts or (parts[2] or parts[3]) != _digest(path.name, parts[1])


def _digest(name: str, body: bytes) -> bytes:
    """It survives a checkout that changes the ends of lines."""
    return hashlib.sha256(name.encode() + body.replace(b"\r\n", b"\n")).hexdigest()[:16].encode()
