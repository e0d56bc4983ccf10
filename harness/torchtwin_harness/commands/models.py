"""`torchtwin compare-models`."""

from __future__ import annotations

import argparse
import os
import sys
from typing import Any

from torchtwin_reports import ReportError
from torchtwin_reports.layers import explained, write_comparison
from torchtwin_reports.text import one_line

from ..errors import CannotRun
from ..models.candidates import built
from ..models.comparison import Options, compared
from ..models.libraries import library_of
from ..models.yardstick import PRECISIONS
from ..workers.targets import load_object
from . import options


def _factory(text: str) -> str:
    if not all(text.partition(":")):
        raise argparse.ArgumentTypeError(f"{text!r} is not file.py:name or module:name")
    return text


def _pair(text: str) -> tuple[str, str | None]:
    ours, sign, theirs = text.partition("=")
    if not (ours and sign):
        raise argparse.ArgumentTypeError(f"{text!r} is not OURS=THEIRS")
    return ours, theirs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("reference", type=_factory, metavar="REFERENCE", help="file.py:name, which gives (model, args[, kwargs])")
    add("candidate", type=_factory, metavar="CANDIDATE", help="file.py:name, which gives the other model")
    add("--inputs", type=_factory, metavar="FACTORY", help="gives args, or a dict of kwargs, if REFERENCE does not")
    add("--target", metavar="NAME", help="the library or adapter on which the candidate is made (default: torch)")
    add("--device", metavar="NAME", help="on which the candidate is made")
    add("--copy-weights", action="store_true", help="give the candidate the reference's weights")
    add("--name", type=_pair, action="append", default=[], metavar="OURS=THEIRS", help="a part of a name that differs")
    add("--leave-out", action="append", default=[], metavar="NAME", help="a layer or a weight without a counterpart")
    add("--precision", choices=PRECISIONS, help="in which the candidate computes, if its weights do not tell")
    add("--train", action="store_true", help="in training mode, with gradients, buffers and optimizer steps")
    add("--steps", type=int, metavar="N", help="optimizer steps (default: 3 with --train)")
    add("--only", default="", metavar="LAYER", help="compare this layer and those inside it")
    add("--seed", type=int, default=0, metavar="N", help="of dropout masks and upstream gradients (default: 0)")
    options.add_folder(add)


def run(arguments: argparse.Namespace) -> int:
    sys.path.append(os.getcwd())  # for `module:name`, as under `python -m`
    model, args, kwargs = _reference(arguments)
    names = dict(arguments.name) | dict.fromkeys(arguments.leave_out)
    given = {name: getattr(arguments, name, None) for name in Options.__dataclass_fields__} | {"names": names}
    try:
        comparison = compared(model, arguments.candidate, args, kwargs, Options(**given))  # type: ignore[arg-type]
        page = write_comparison(comparison, arguments.out)
    except (TypeError, ValueError, ReportError) as error:
        raise CannotRun(one_line(str(error), 400)) from None
    print(explained(comparison), f"Report: {page}", sep="\n")
    return int(bool(comparison.faults))


def _reference(arguments: argparse.Namespace) -> tuple[Any, Any, Any]:
    library_of(None).module.manual_seed(0)  # as in the candidate's worker, so that one factory gives equal weights
    try:
        model, inputs = built(arguments.reference, arguments.train)
        inputs = (load_object(arguments.inputs)(),) if arguments.inputs else inputs
    except Exception as error:
        raise CannotRun(one_line(f"a factory failed: {type(error).__name__}: {error}", 400)) from None
    if not inputs:
        raise CannotRun(f"{arguments.reference} gave no inputs; return (model, args) from it, or name --inputs")
    args, kwargs = ((), inputs[0]) if hasattr(inputs[0], "items") else (*inputs, None)[:2]
    return model, args, kwargs
