"""Which files make up a report, a benchmark and a scoreboard."""

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from .badge import render_badge
from .junit import render_junit
from .markdown import render_markdown
from .marks import is_foreign
from .page import render_benchmark_page, render_page
from .records import Benchmark, Run
from .scoreboard import render_scoreboard_markdown, render_scoreboard_page
from .storage import BENCHMARK_FILE, REPORT_FILE, ReportError, dumps, load_benchmark, load_run, write_files

PAGE = "report.html"
REPORT_FILES = (REPORT_FILE, PAGE, "report.md", "junit.xml", "badge.svg")
BENCHMARK_FILES = (BENCHMARK_FILE, "bench.html")


def write_reports(run: Run, folder: str | os.PathLike[str]) -> Path:
    """Write a run in every format, and return the path of the page."""
    folder = Path(folder)
    write_files(folder, report_files(run, folder))
    return folder / PAGE


def report_files(run: Run, folder: Path) -> dict[str, str]:
    """Every format, by file name."""
    return {**_renderings(run, folder), REPORT_FILE: dumps(run)}


def render_again(run: Run, source: Path, folder: Path) -> Path:
    """Write every format but JSON for a run that was read from `source`, and return the path of the page."""
    if (folder / REPORT_FILE).exists() and load_run(folder) != run:
        raise ReportError(f"{folder / REPORT_FILE} is of another run; choose another folder with --out")
    write_files(folder, _renderings(run, source))
    return folder / PAGE


def _renderings(run: Run, source: Path) -> dict[str, str]:
    """Every format but JSON, by file name. The page takes in the target's benchmark if `source` holds one."""
    return {
        PAGE: render_page(run, _benchmark_of(run, source)),
        "report.md": render_markdown(run),
        "junit.xml": render_junit(run),
        "badge.svg": render_badge(run),
    }


def write_benchmark(benchmark: Benchmark, folder: str | os.PathLike[str]) -> Path:
    """Write a benchmark, add its chart to the same target's report in that folder, and return the path of its page."""
    folder = Path(folder)
    files = {BENCHMARK_FILE: dumps(benchmark), "bench.html": render_benchmark_page(benchmark)}
    try:
        run = load_run(folder)
    except ReportError:
        run = None
    if run and run.target.name == benchmark.target.name and not is_foreign(folder / PAGE):
        files[PAGE] = render_page(run, benchmark)
    write_files(folder, files)
    return folder / "bench.html"


def write_scoreboard(runs: Sequence[Run], folder: str | os.PathLike[str], pages: Sequence[Path | None] = ()) -> Path:
    """Write several runs side by side, with links into their own `pages`, and return the path of the page."""
    folder = Path(folder)
    links = [quote(os.fsencode(os.path.relpath(page, folder))) if page else "" for page in pages]
    files = {"scoreboard.html": render_scoreboard_page(runs, links), "scoreboard.md": render_scoreboard_markdown(runs)}
    write_files(folder, files)
    return folder / "scoreboard.html"


def _benchmark_of(run: Run, folder: Path) -> Benchmark | None:
    try:
        benchmark = load_benchmark(folder / BENCHMARK_FILE)
    except ReportError:
        return None
    return benchmark if benchmark.target.name == run.target.name else None
