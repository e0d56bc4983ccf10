"""The flags that several subcommands share."""

from __future__ import annotations

import argparse
import math
import os
import re
from collections.abc import Callable
from pathlib import Path

from ..expectations import bundled
from ..settings import Settings
from ..targets import TargetSpec


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return float(text)


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not 1 or more")
    return int(text)


def _shard(text: str) -> tuple[int, int]:
    if not (parts := re.fullmatch(r"(\d+)/(\d+)", text)) or not 1 <= int(parts[1]) <= int(parts[2]):
        raise argparse.ArgumentTypeError(f"{text} is not I/N with I from 1 to N")
    return int(parts[1]), int(parts[2])


def add_selection(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("which cases").add_argument
    add("-k", dest="select", metavar="REGEX", help="only the ids in which this is found, such as '^ops/(add|mul)/'")
    add("--axis", dest="axes", metavar="REGEX", help="only the cases with an axis of this name, such as 'nan|inf'")
    add("--without-axis", dest="without_axes", metavar="REGEX", help="leave out the cases with such an axis")
    add("--generated-only", action="store_true", help="leave out database samples and cases that are written out")
    add("--seed", type=int, metavar="N", help="of the generated cases (default: 0)")
    add("--depth", choices=("quick", "standard", "deep"), help="how many cases (default: standard)")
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


def add_output(add: Callable[..., object]) -> None:
    add("--out", type=Path, default=Path("report"), metavar="DIR", help="where reports go (default: report)")
    add("--show", type=count, default=20, metavar="N", help="findings to print (default: 20)")


def settings(arguments: argparse.Namespace) -> Settings:
    """Paths become absolute, since pytest's workers may start in another folder."""
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    name = given.pop("target", "torch") or given.get("target_command") or "torchtwin"
    name = os.path.abspath(name) if name.endswith(".py") and "target_command" not in given else name
    target = TargetSpec(name, given.get("target_python"), given.get("device"), given.get("target_command"))
    given["corpus"] = tuple(map(os.path.abspath, given.get("corpus", ())))
    if "recorded" in given:
        given["recorded"] = os.path.abspath(given["recorded"])
    expectations = given.pop("expectations", None) or bundled(name)
    if expectations and not given.get("no_expectations") and (Path(expectations).exists() or not given.get("update")):
        given["expectations"] = os.path.abspath(expectations)
    return Settings(target, **{name: given[name] for name in Settings.__dataclass_fields__ if name in given})
