"""The page in headless Chromium."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from torchtwin_cases.tensors import DTYPES
from torchtwin_harness.cli import main
from torchtwin_reports import (
    Accuracy,
    Finding,
    Library,
    Namespace,
    Result,
    compare_arrays,
    write_benchmark,
    write_reports,
)

playwright = pytest.importorskip(
    "playwright.sync_api", reason="the page's tests need Playwright: pip install playwright"
)
PAGES = ("/report.html", "/scoreboard.html", "/badge.svg")
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="the page's tests need Chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a run's page, or a file. Any error, dialog or request for another file fails the test."""
    trouble, pages = [], []

    def open_page(run, fragment="", **options):
        address = (run if isinstance(run, Path) else write_reports(run, tmp_path)).as_uri()
        page = browser.new_page(offline=True, **options)
        pages.append(page)
        page.on("pageerror", trouble.append)
        page.on("dialog", trouble.append)
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("request", lambda request: request.url.partition("#")[0].endswith(PAGES) or trouble.append(request.url))
        page.goto(address + fragment)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not trouble


def listed(page):
    return [text.split("/")[1] for text in page.locator("#finding-list .id code").all_inner_texts()]


def test_the_first_screen_has_the_verdict_the_scores_and_the_ranking(visit, run):
    page = visit(run, viewport={"width": 1280, "height": 720})
    assert page.inner_text("h1") == "5 unexpected findings"
    assert "2 of 9" in page.inner_text("[data-value=ops]")
    assert listed(page) == ["sort", "asinh", "Adam", "gelu", "lu", "t"]
    assert page.locator("#finding-list .finding").last.bounding_box()["y"] < 720
    assert "SIGFPE" in page.inner_text("#reference")


def test_filters_and_the_open_finding_are_kept_in_the_url(visit, run):
    page = visit(run)
    page.click("[data-filter=harm][data-value=value]")
    assert listed(page) == ["asinh", "Adam"]
    page.fill("#search", "FLOAT64 inf")
    page.click("#finding-list summary")
    page.click("nav a[href='#run']")
    again = visit(run, "#" + page.url.partition("#")[2])
    assert (listed(again), again.input_value("#search")) == (["asinh"], "FLOAT64 inf")
    assert again.locator(".comparison .differs").inner_text().split() == ["[2,", "3]", "43.0", "≠", "-inf"]
    again.click("#clear")
    assert len(listed(again)) == 6


def test_an_elementwise_ops_inputs_stand_beside_its_results(visit, run):
    table = replace(compare_arrays("result", [1.0, 2.0], [1.0, 0.0], [False, True]), inputs={"x": ("-1.0", "-2.0")})
    page = visit(replace(run, findings=(replace(run.findings[3], comparisons=(table,)),)))
    page.click("#finding-list summary")
    assert page.locator(".comparison .differs").inner_text().split() == ["[1]", "-2.0", "2.0", "≠", "0.0"]


def test_the_ways_in_which_a_finding_fails_are_listed_and_searched(visit, run):
    page = visit(run, "#q=1e-20")
    assert listed(page) == ["asinh"]
    page.click("#finding-list summary")
    assert page.locator(".examples dd").all_inner_texts() == [
        "got -inf for x = -10000.0",
        "got 0.0 for x = 1e-20 in float64",
    ]


def test_it_works_by_keyboard_alone(visit, run):
    page = visit(run, permissions=["clipboard-read", "clipboard-write"])
    page.keyboard.press("/")
    page.keyboard.type("asinh")
    while not page.evaluate("document.activeElement.matches('.map .cell')"):
        page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#map-status") == "ops/asinh/float32: wrong value, 2 of 10 cases fail"
    for key in ("Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    assert page.evaluate("navigator.clipboard.readText()") == run.findings[3].script


def test_a_plot_shows_where_trajectories_part(visit, run):
    page = visit(run)
    assert page.text_content("#trajectories .story") == "parts at step 13"
    page.click("#trajectories a")
    page.wait_for_selector(".finding[open] .plot")
    assert listed(page) == ["Adam"]


def test_a_targets_text_stays_text(visit, hostile_run):
    page = visit(hostile_run)
    page.click("#finding-list summary")
    assert page.locator("img").count() == 0
    for place in ("header", "#finding-list pre", ".comparison", "#run"):
        assert r"<img src=x onerror=alert(1)> ]]> &amp; ``` | @all [/red] \x00\x1b[31m" in page.inner_text(place)


def test_it_follows_the_colour_scheme_and_its_switch(visit, run):
    page = visit(run, color_scheme="dark")
    red = "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])"
    assert page.evaluate(red) < 50
    page.click("#theme")
    assert page.evaluate(red) > 200


def test_nothing_overflows_a_phone(visit, run, benchmark_run, tmp_path):
    write_benchmark(benchmark_run, tmp_path)
    page = visit(run, "#open=ops/asinh/float32+value", viewport={"width": 360, "height": 740})
    assert page.is_visible(".comparison") and page.is_visible("#speed")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_run_of_standard_size_draws_only_what_is_asked_for(visit, run):
    ids = [f"ops/op{number}/{dtype}" for number in range(700) for dtype in DTYPES]
    results = tuple(Result(id, {"pass": 9, "diverge": 3}, accuracy=Accuracy(2, 1)) for id in ids)
    page = visit(replace(run, results=results, findings=tuple(replace(run.findings[3], id=id) for id in ids[::4])))
    assert page.evaluate("document.querySelectorAll('*').length") < 3_000
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable")
    used = {metric["name"]: metric["value"] for metric in tools.send("Performance.getMetrics")["metrics"]}
    assert 0 < used["ProcessTime"] < 2  # seconds of CPU, which a busy machine does not stretch
    page.click("#map .pager button")
    assert page.locator(".map .cell").count() == len(ids)


def test_back_undoes_a_search_and_an_opened_finding_and_returns_to_the_map(visit, run):
    page = visit(run)
    page.locator("#search").press_sequentially("asinh")
    page.click("#finding-list summary")
    page.go_back()
    assert (listed(page), page.locator(".finding[open]").count()) == (["asinh"], 0)
    page.go_back()
    assert (len(listed(page)), page.input_value("#search")) == (6, "")
    page.locator("[data-id='ops/gelu/float32']").press("Enter")
    assert listed(page) == ["gelu"]
    page.go_back()
    assert page.evaluate("document.activeElement.dataset.id") == "ops/gelu/float32"


def test_the_search_takes_words_as_people_write_them_and_the_chips_follow_it(visit, run):
    names = ("exp", "nn.functional.linear")
    findings = [Finding(f"ops/{name}/float32", "diverge", "value", "value", "got 1, expected 2") for name in names]
    page = visit(replace(run, findings=(*run.findings, *findings)))
    searches = {"exp": ["exp"], "F.linear": [names[1]], "wrong gradient": ["gelu"], "(": []}
    for words, found in (searches | {"wrong value": ["asinh", "exp", names[1], "Adam"]}).items():
        page.fill("#search", words)
        assert listed(page) == found
    page.fill("#search", "exp")
    assert [page.inner_text(f".chip.{harm} strong") for harm in ("value", "crash")] == ["1", "0"]


def test_a_plots_link_keeps_the_theme_and_says_which_case_it_shows(visit, run):
    page = visit(run, color_scheme="light")
    page.click("#theme")
    page.click("#trajectories a")
    assert page.evaluate("document.documentElement.dataset.theme") == "dark"
    assert "The case as it was found" in page.inner_text(".finding[open]")


def test_the_accuracy_of_an_id_is_no_better_than_its_findings(visit, run):
    finding = Finding("ops/add/float32", "diverge", "value", "value", "off", accuracy=Accuracy(2e6, 0.5))
    page = visit(replace(run, findings=(finding,)), "#q=add")
    assert page.inner_text("#accuracy tbody tr").split() == [
        "ops/add/float32",
        "has",
        "a",
        "wrong",
        "value",
        "2e+6",
        "0.5",
    ]


def test_what_is_missing_is_a_list_by_what_it_blocks_and_a_shared_cause_is_a_heading(visit, run):
    wide = Finding("ops/a/int8", "unsupported", "missing", "missing", "no", also=("ops/b/int8",), cause="no int8")
    unmapped = Finding("ops/c/int8", "unsupported", "unmapped", "missing", "torch.c is not mapped")
    raises = Finding("ops/d/int8", "diverge", "exception", "exception", "raised", cause="`out=` is refused")
    findings = (*run.findings, wide, unmapped, raises)
    page = visit(replace(run, findings=findings), permissions=["clipboard-read", "clipboard-write"])
    assert page.locator("#missing pre").all_text_contents() == [
        "- [ ] no int8 (2 ids)\n- [ ] torch.lu is missing (1 id)\n",
        "- [ ] `out=` is refused (1 id)\n",
        "- [ ] torch.c is not mapped (1 id)\n",
    ]
    page.locator("#missing .copy").last.click()
    assert page.evaluate("navigator.clipboard.readText()") == "- [ ] torch.c is not mapped (1 id)\n"
    assert "no int8" in page.locator("#finding-list .id code").all_inner_texts()


def test_a_phone_shows_the_actual_value_of_a_double(visit, run):
    table = compare_arrays("result", [-1.2345678901234567e-100], [-1.2345678901234e-100], [True])
    finding = replace(run.findings[3], comparisons=(replace(table, inputs={"x": table.expected, "y": table.actual}),))
    page = visit(
        replace(run, findings=(finding,)), "#open=ops/asinh/float32+value", viewport={"width": 360, "height": 740}
    )
    box = page.locator(".comparison .actual").bounding_box()
    assert box["x"] + box["width"] <= 360


def test_the_scoreboard_compares_an_op_and_links_to_its_finding_on_a_phone(visit, run, tmp_path):
    write_reports(run, tmp_path / "a #1")
    write_reports(replace(run, target=Library("other"), results=run.results[:3], findings=()), tmp_path / "b")
    assert main(["report", str(tmp_path / "a #1"), str(tmp_path / "b"), "--out", str(tmp_path / "board")]) == 0
    page = visit(tmp_path / "board/scoreboard.html", viewport={"width": 360, "height": 740})
    assert page.locator("#ops tbody tr").count() == len({result.id.rpartition("/")[0] for result in run.results})
    assert page.locator("#ops tbody tr:has(.tag:text-is('known')) th").all_inner_texts() == ["ops/t"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.inner_text(".board tbody tr").count("2 of 3") == 2
    assert "1 finding (1 known)" in page.inner_text(".board")
    assert page.evaluate(
        "[...document.querySelectorAll('.board td')].every((td) => td.getBoundingClientRect().right <= 360)"
    )
    page.fill("#search", "gelu")
    assert page.inner_text("#ops tbody").split() == ["ops/gelu", "wrong", "gradient", "0", "of", "1", "not", "run"]
    page.click("#ops tbody a")
    page.wait_for_selector("#finding-list .finding")
    assert listed(page) == ["gelu"]


def test_findings_of_one_id_and_symptom_have_a_link_each(visit, run, tmp_path):
    twins = tuple(Finding("ops/erf/float32", "diverge", "value", "value", text) for text in ("first", "second"))
    write_reports(replace(run, findings=twins), tmp_path / "a")
    assert main(["report", str(tmp_path / "a"), str(tmp_path / "a"), "--out", str(tmp_path / "board")]) == 0
    page = visit(tmp_path / "board/scoreboard.html")
    page.locator(".worst a").nth(1).click()
    page.wait_for_selector(".finding[open]")
    assert page.locator(".finding[open] .message").all_inner_texts() == ["second"]


def test_a_finding_of_several_names_and_no_cause_is_headed_by_its_id_and_says_why_it_is_arguable(visit, run):
    finding = Finding("ops/max/int8", "diverge", "value", "value", "off", also=("ops/min/int8",), arguable="a tie")
    page = visit(replace(run, findings=(finding,)), "#open=ops/max/int8+value")
    assert page.locator("#finding-list .id > *").all_inner_texts() == ["ops/max/int8", "arguable"]
    assert "a tie" in page.inner_text(".finding[open] dl")


def test_a_narrowed_run_says_so_under_the_verdict_and_on_the_badge(visit, run, tmp_path):
    page = visit(replace(run, selection=("-k", "^ops/a")), viewport={"width": 1280, "height": 720})
    note = page.locator("header .note")
    assert note.inner_text() == "Only 10 ids, those of -k '^ops/a'."
    assert 0 < note.bounding_box()["y"] - page.locator("h1").bounding_box()["y"] < 120
    assert "20.0% of 10, selected" in visit(tmp_path / "badge.svg").locator("text").all_text_contents()
    assert visit(run).locator("header .note").count() == 0


def test_a_public_name_is_listed_once(visit, run):
    page = visit(replace(run, namespaces=(Namespace("torch", 9, ("lu", "Lu", "lu")),)))
    page.locator("#names summary").click()
    assert page.locator("#names p code").inner_text() == "lu, Lu"
