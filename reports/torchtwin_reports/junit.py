"""junit.xml: one test case for each id."""

from collections.abc import Sequence
from xml.etree import ElementTree

from .records import STATUSES, Finding, Result, Run
from .scores import by_suite, caveats, findings_by_id
from .text import one_line, printable, script_or_pointer, title, wrong_answers


def render_junit(run: Run) -> str:
    """Unexpected failures fail; those that are excused, and ids that were not judged, are skipped."""
    found = findings_by_id(run)
    root = ElementTree.Element("testsuites", name=printable(f"torchtwin: {title(run.target)}"))
    for name, results in by_suite(run).items():
        suite = ElementTree.SubElement(root, "testsuite", name=printable(name))
        if notes := caveats(run):
            properties = ElementTree.SubElement(suite, "properties")
            properties.extend(ElementTree.Element("property", name="note", value=printable(note)) for note in notes)
        suite.extend(_test_case(result, found.get(result.id, ())) for result in results)
        _count(suite, sum(result.seconds for result in results))
    _count(root, run.seconds)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _test_case(result: Result, findings: Sequence[Finding]) -> ElementTree.Element:
    case = ElementTree.Element(
        "testcase", classname=printable(result.suite), name=printable(result.id), time=f"{result.seconds:.3f}"
    )
    if result.status == "pass":
        return case
    detail = result.message or (findings[0].message if findings else "")
    if result.status == "unobserved" and result.unobserved:
        detail = ", ".join(result.unobserved)
    message = one_line(f"{result.status}: {detail}" if detail else result.status, 500)
    if not result.is_unexpected:
        reasons = dict.fromkeys(f" (known, {f.excuse.kind}: {f.excuse.reason})" for f in findings if f.excuse)
        ElementTree.SubElement(case, "skipped", message=message + printable("".join(reasons)))
        return case
    counts = ", ".join(f"{result.counts[status]} {status}" for status in STATUSES if result.counts.get(status))
    paragraphs = [
        f"Cases: {counts}",
        *map(_described, findings),
    ]
    failure = ElementTree.SubElement(case, "failure", type=result.status, message=message)
    failure.text = printable("\n\n".join(paragraphs))
    return case


def _described(finding: Finding) -> str:
    lines = [f"{finding.id}: {finding.message}", *wrong_answers(finding.flakiness)]
    return "\n".join([*lines, "", script_or_pointer(finding.script)]).rstrip()


def _count(element: ElementTree.Element, seconds: float) -> None:
    for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        element.set(attribute, str(sum(1 for _ in element.iter(tag))))
    element.set("time", f"{seconds:.3f}")
