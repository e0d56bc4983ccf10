import io
from dataclasses import replace
from xml.etree import ElementTree

from markdown_it import MarkdownIt
from rich.console import Console

from torchtwin_reports.badge import render_badge
from torchtwin_reports.junit import render_junit
from torchtwin_reports.markdown import render_markdown
from torchtwin_reports.scoreboard import render_scoreboard_markdown, render_scoreboard_page
from torchtwin_reports.terminal import print_summary


def test_junit_names_ids_and_starts_messages_with_the_status(run):
    root = ElementTree.fromstring(render_junit(run))
    cases = {case.get("name"): case for case in root.iter("testcase")}
    assert set(cases) == {result.id for result in run.results}
    assert len(cases["ops/add/float32"]) == 0
    assert cases["ops/sort/float32"].find("failure").get("message") == "crash: killed by SIGSEGV"
    assert cases["ops/lu/float32"].find("failure").get("message").startswith("unsupported")
    assert "lib.asinh" in cases["ops/asinh/float64"].find("failure").text
    assert cases["ops/t/float32"].find("skipped").get("message") == "diverge: strides (known, intended: dense)"
    assert cases["ops/div/int64"].find("skipped").get("message") == "invalid"
    assert (root.get("tests"), root.get("failures"), root.get("skipped")) == ("10", "6", "2")


def test_a_targets_text_stays_text_in_xml(hostile_run):
    root = ElementTree.fromstring(render_junit(hostile_run).encode())
    assert any(r"\x00\x1b[31m\u202e\ud800" in failure.text for failure in root.iter("failure"))
    assert root.find(".//img") is None


def test_a_targets_text_stays_code_in_markdown(hostile_run):
    for text in (render_markdown(hostile_run), render_scoreboard_markdown([hostile_run, hostile_run])):
        blocks = MarkdownIt().enable("table").parse(text)
        tokens = [token for block in blocks for token in block.children or [block]]
        kinds = {token.type for token in tokens if any(bit in token.content for bit in ("onerror", "@all", "# big"))}
        assert kinds == {"code_inline", "fence"}
        assert not set(text) & set("\x00\x1b\u202e\ud800")


def test_a_targets_text_stays_text_in_the_terminal_and_the_scoreboard(hostile_run):
    console = Console(file=io.StringIO(), width=200)
    print_summary(hostile_run, console)
    assert "[/red]" in console.file.getvalue()
    assert "\x1b" not in console.file.getvalue()
    assert "<img" not in render_scoreboard_page([hostile_run, hostile_run])


def test_markdown_fits_a_comment_however_much_was_found(run):
    finding = replace(run.findings[3], message="m" * 10_000, script="s" * 1_900)
    text = render_markdown(replace(run, findings=(finding,) * 5_000))
    assert len(text) < 65_536
    assert "has the other 4,990" in text


def test_the_badge_gives_the_share_with_its_denominator(run):
    assert ElementTree.fromstring(render_badge(run)).get("aria-label") == "PyTorch conformance: 20.0% of 10"
    assert "partial" in render_badge(replace(run, partial=True))
