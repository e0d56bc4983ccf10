"""The flags that several subcommands share."""

from __future__ import annotations

import argparse
import math
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from torchtwin_cases.suite import DEPTHS

from ..findings.expectations import bundled
from ..settings import Settings
from ..workers.targets import TargetSpec

_Number = TypeVar("_Number", int, float)


def _number(kind: Callable[[str], _Number], least: float, most: float, wanted: str) -> Callable[[str], _Number]:
    def parse(text: str) -> _Number:
        with suppress(ValueError):
            if least <= kind(text) <= most:
                return kind(text)
        raise argparse.ArgumentTypeError(f"{text!r} is not {wanted}")

    return parse


positive = _number(float, 1e-6, 1e8, "a positive number of seconds, up to 1e8")
count = _number(int, 1, math.inf, "a whole number, 1 or more")
_seconds = _number(float, 0, math.inf, "a number of seconds, 0 or more")


def pattern(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not a regular expression ({error})") from None
    return text


def _folder(text: str) -> Path:
    """A run should learn before it starts that it will have nowhere to write."""
    nearest = next(path for path in (Path(text).absolute(), *Path(text).absolute().parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise argparse.ArgumentTypeError(f"{nearest} is not a folder that can be written to")
    return Path(text)


def _shard(text: str) -> tuple[int, int]:
    if not (parts := re.fullmatch(r"(\d+)/(\d+)", text)) or not 1 <= int(parts[1]) <= int(parts[2]):
        raise argparse.ArgumentTypeError(f"{text} is not I/N with I from 1 to N")
    return int(parts[1]), int(parts[2])


def add_generation(add: Callable[..., object]) -> None:
    add("--generated-only", action="store_true", help="leave out database samples and cases that are written out")
    add("--seed", type=int, metavar="N", help="of the generated cases (default: 0)")
    add("--depth", choices=DEPTHS, help="how many cases (default: standard)")


def add_shrinking(add: Callable[..., object]) -> None:
    add("--shrink-time", type=_seconds, metavar="SECONDS", help="for each finding; 0 turns it off (default: 2 or 20)")


def add_selection(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("which cases").add_argument
    add("-k", dest="select", metavar="REGEX", help="only the ids in which this is found, such as '^ops/(add|mul)/'")
    add("--axis", dest="axes", metavar="REGEX", help="only the cases with an axis of this name, such as 'nan|inf'")
    add("--without-axis", dest="without_axes", metavar="REGEX", help="leave out the cases with such an axis")
    add_generation(add)
    add("--shard", type=_shard, metavar="I/N", help="only the I-th of N parts of the ids")
    add("--corpus", action="append", metavar="DIR", help="also run the stored cases in this folder")


def add_target(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the target").add_argument
    add("--target", default="", metavar="NAME", help="a module, an adapter or a file (default: torchtwin)")
    add("--target-python", metavar="PATH", help="the interpreter that has the target")
    add("--target-command", metavar="CMD", help="a program that speaks the JSON Lines protocol; --target names it")
    add("--device", metavar="NAME", help="the device on which the target's tensors are made")


def add_reference(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the reference").add_argument
    add("--reference-python", metavar="PATH", help="the interpreter that has PyTorch")
    add("--no-cache", dest="use_cache", action="store_false", help="neither read nor store the reference's results")
    add("--timeout", type=positive, metavar="SECONDS", help="CPU time for one case on either side (default: 10)")


def add_folder(add: Callable[..., object]) -> None:
    add("--out", type=_folder, default="report", metavar="DIR", help="where reports go (default: report)")


def add_output(add: Callable[..., object]) -> None:
    add_folder(add)
    add("--show", type=count, default=20, metavar="N", help="findings to print (default: 20)")


def settings(arguments: argparse.Namespace) -> Settings:
    """Paths become absolute, since pytest's workers may start in another folder."""
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    name = given.pop("target", "torch") or given.get("target_command") or "torchtwin"
    name = os.path.abspath(name) if name.endswith(".py") and "target_command" not in given else name
    target = TargetSpec(name, given.get("target_python"), given.get("device"), given.get("target_command"))
    if target.uses_protocol:  # each try takes longer, and each crash a new start
        given.setdefault("shrink_time", 20.0)
    given["corpus"] = tuple(map(os.path.abspath, given.get("corpus", ())))
    if "export" in given:
        given["export"] = os.path.abspath(given["export"])
    expectations = given.pop("expectations", None) or bundled(name)
    if expectations and not given.get("no_expectations") and (Path(expectations).exists() or not given.get("update")):
        given["expectations"] = os.path.abspath(expectations)
    return Settings(target, **{name: given[name] for name in Settings.__dataclass_fields__ if name in given})
