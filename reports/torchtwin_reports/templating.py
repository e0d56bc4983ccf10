"""The one Jinja environment. It escapes every value, and first spells out characters that would not show."""

import functools
import shlex
from importlib import resources
from typing import Any

from markupsafe import Markup

from . import text


def render(template: str, **context: object) -> str:
    return _environment().get_template(template).render(**context)


def asset(name: str) -> Markup:
    """A style sheet or script of ours, to stand inside a page."""
    return Markup((resources.files(__package__) / "templates" / name).read_text(encoding="utf-8"))


@functools.cache
def _environment() -> Any:
    import jinja2  # slow to import, and workers that only pass records around never need it

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: type(value)(text.printable(value)) if isinstance(value, str) else value,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(asset=asset, percent=text.percent, HARM_TITLES=text.HARM_TITLES)
    environment.filters.update(
        counted=text.counted, duration=text.duration, library=text.title, number="{:,}".format, command=shlex.join
    )
    return environment
