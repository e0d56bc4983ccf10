"""Words and numbers as every format prints them."""

import re
from collections.abc import Sequence

from .records import Finding, Flakiness, Harm, Library
from .synonyms import operation

HARM_TITLES: dict[Harm, str] = {
    "crash": "crash or hang",
    "value": "wrong value",
    "gradient": "wrong gradient",
    "metadata": "wrong metadata",
    "exception": "raises",
    "missing": "missing",
    "unmapped": "not mapped",
    "reference": "invalid",
}

# Controls but for tab and newline, marks that reorder text, and what XML and UTF-8 cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """The text with each character that would act rather than show spelt as its Python escape."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str, limit: int = 200) -> str:
    return shortened(" ".join(printable(text).split()), limit)


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def script_or_pointer(script: str) -> str:
    """A script with large real inputs would make a page or an XML file too big to open."""
    return script if len(script) <= 50_000 else "# This script is too long to show. It is in the folder `findings`.\n"


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def percent(part: int, whole: int) -> str:
    """Rounded down, so that 100% means all."""
    if not whole:
        return "–"
    return "100%" if part == whole else f"{part * 1000 // whole / 10:.1f}%"


def heading(finding: Finding) -> str:
    """Its id; or its cause, where that is what its ids have in common."""
    names = finding.names
    if len(names) == 1:
        return finding.id
    is_one = len(set(map(operation, names))) == 1
    if is_one or not finding.cause:
        others = ", ".join(name.partition("/")[2] for name in names[1:])
        return f"{finding.id} (and {'as' if is_one else 'in'} {others})"
    return f"{finding.cause} ({len(names):,} names, such as {finding.id})"


def wrong_answers(flakiness: Flakiness | None) -> list[str]:
    return [f"{counted(count, 'time')}: {answer}" for answer, count in flakiness.seen.items()] if flakiness else []


def title(library: Library) -> str:
    device = "" if library.device in ("", "cpu") else f"on {library.device}"
    return " ".join(word for word in (library.name, library.version, device) if word)


def duration(seconds: float) -> str:
    if seconds >= 90:
        minutes, rest = divmod(round(seconds), 60)
        return f"{minutes} min {rest} s"
    return _scaled(seconds, ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")))


def size(nbytes: float) -> str:
    return _scaled(nbytes, ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")))


def figure(value: float) -> str:
    """Three significant digits, or all that stand before the point."""
    return f"{value:,.0f}" if value >= 999.5 else f"{value:.3g}"


def _scaled(value: float, units: Sequence[tuple[float, str]]) -> str:
    scale, unit = next((pair for pair in units if value >= pair[0]), units[-1])
    return f"{figure(value / scale)} {unit}"
