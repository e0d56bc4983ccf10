"""badge.svg: the score, for a README."""

from .records import Run
from .scores import not_checked, not_observed, score
from .templating import render

_COLOURS = ((0.99, "#1a7f37"), (0.9, "#5c7c0a"), (0.6, "#9a6700"), (0.0, "#c62828"))


def render_badge(run: Run) -> str:
    total = score(run.results)
    share = total.ids["pass"] / max(total.ids.total(), 1)
    label = "PyTorch conformance"
    value = f"{total.share} of {total.ids.total():,}"
    if run.partial or run.shard:
        value += ", partial"
    elif run.sampled:
        value += ", sampled"
    if run.selection:
        value += ", selected"
    if run.tolerances:
        value += ", own tolerances"
    if run.not_offered:
        value += ", some not offered"
    if run.not_run:
        value += ", some suites not run"
    if not_checked(run):
        value += ", some calls not checked"
    if hidden := not_observed(run):
        value += f", {hidden[0] if len(hidden) == 1 else f'{len(hidden)} aspects'} not observed"
    # The best colour is for a target that hides nothing, and keeps to the judge's tolerances.
    is_qualified = bool(hidden or not_checked(run) or run.tolerances)
    colour = next(colour for least, colour in _COLOURS[is_qualified:] if share >= least)
    return render("badge.svg", label=label, value=value, colour=colour, left=_width(label), right=_width(value))


def _width(text: str) -> int:
    """About what 11-pixel Verdana needs, with padding. The template stretches the text to fit exactly."""
    return 12 + sum(4 if character in " .,ilfrt" else 12 if character in "%m" else 7 for character in text)
