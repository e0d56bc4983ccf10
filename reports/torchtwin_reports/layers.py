"""A comparison of two models: its records, which are layers.json field for field, its text and its page."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from torchtwin_cases.symptoms import Symptom

from .storage import to_json, write_files
from .templating import render
from .text import counted, one_line

LayerStatus = Literal["at fault", "builds up", "holds a fault", "inherits", "pass", "skipped"]

_VERSION = 1
_LISTED = 10
_GRADES = {"at fault": "value", "builds up": "value", "holds a fault": "gradient", "inherits": "metadata"}
_PLOTS = {
    "own_forward": "Forward, each layer on the reference's inputs",
    "forward": "Forward, as it builds up",
    "own_backward": "Backward, each layer on the reference's inputs",
    "backward": "Backward, as it builds up from the right",
}
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 592, 10, 190  # of a plot's frame


@dataclass(frozen=True)
class Measure:
    """Each side's relative error against float64, and the most that the candidate's may be."""

    candidate: float
    reference: float
    allowed: float


@dataclass(frozen=True)
class LayerResult:
    """One call of a layer. Its own errors are on the reference's inputs, and the others in a run of the whole model."""

    name: str
    call: int
    kind: str
    status: LayerStatus
    own_forward: Measure | None
    own_backward: Measure | None
    forward: Measure | None
    backward: Measure | None
    note: str = ""


@dataclass(frozen=True)
class Fault:
    """`layer` is empty for the whole model."""

    layer: str
    call: int
    symptom: Symptom
    message: str
    hints: tuple[str, ...] = ()


@dataclass(frozen=True)
class ModelComparison:
    """Layers and faults are in the order in which the layers return, and the script is for the first fault."""

    reference: str
    candidate: str
    precision: str = ""
    layers: tuple[LayerResult, ...] = ()
    faults: tuple[Fault, ...] = ()
    unchecked: tuple[str, ...] = ()
    script: str = ""


def explained(comparison: ModelComparison) -> str:
    """The faults and the script, or that there is none; and what was not checked."""
    lines = []
    for fault in comparison.faults[:1]:
        lines += [f"{fault.symptom}: {one_line(fault.message, 600)}", *(f"    {one_line(h)}" for h in fault.hints)]
    if others := list(dict.fromkeys(fault.layer or "the model" for fault in comparison.faults[1:])):
        more = f", and {len(others) - _LISTED} more" if len(others) > _LISTED else ""
        lines.append(f"Also at fault: {one_line(', '.join(others[:_LISTED]), 600)}{more}")
    lines += [summary(comparison)] if comparison.layers else []
    lines += [f"Not checked: {one_line(text)}" for text in comparison.unchecked]
    return "\n".join([*lines, *filter(None, [comparison.script.rstrip()])])


def summary(comparison: ModelComparison) -> str:
    counts = Counter(layer.status for layer in comparison.layers)
    tally = ", ".join(f"{status}: {count}" for status, count in sorted(counts.items()))
    return f"{counted(len(comparison.layers), 'layer call')}, judged in {comparison.precision} ({tally})"


def write_comparison(comparison: ModelComparison, folder: Path) -> Path:
    """Write layers.html and layers.json, and return the path of the page."""
    plots = [plot for field, title in _PLOTS.items() if (plot := _plot(comparison.layers, field, title))]
    page = render("layers.html", comparison=comparison, plots=plots, grades=_GRADES, summary=summary(comparison))
    document = {"format": "torchtwin-layers", "version": _VERSION, **to_json(comparison)}
    write_files(folder, {"layers.html": page, "layers.json": json.dumps(document) + "\n"})
    return folder / "layers.html"


def _plot(layers: Sequence[LayerResult], field: str, title: str) -> dict[str, Any] | None:
    """Errors on a logarithmic scale. Zero lies on its floor, and infinity at its top."""
    shown = [(index, layer, measure) for index, layer in enumerate(layers) if (measure := getattr(layer, field))]
    if not shown:
        return None
    decades = [math.log10(value) for *_, each in shown for value in vars(each).values() if 0 < value < math.inf]
    high = math.ceil(max(decades, default=0))
    low = max(math.floor(min(decades, default=0)) - 1, high - 18)

    def across(index: int) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (index + 0.5) / len(layers), 1)

    def up(value: float) -> float:
        decade = min(max(math.log10(value), low), high) if value else low
        return round(_BOTTOM - (_BOTTOM - _TOP) * (decade - low) / (high - low), 1)

    def curve(side: str) -> str:
        return "M" + " ".join(f"{across(index)},{up(getattr(measure, side))}" for index, _, measure in shown)

    return {
        "title": title,
        "left": _LEFT,
        "right": _RIGHT,
        "ticks": [(up(10.0**decade), f"1e{decade}") for decade in range(high, low - 1, -1 - (high - low) // 7)],
        "curves": {side: curve(side) for side in ("allowed", "reference", "candidate")},
        "dots": [(across(index), up(measure.candidate), layer, measure) for index, layer, measure in shown],
    }
