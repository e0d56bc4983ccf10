"""From the stored cases of earlier releases to today's."""

from __future__ import annotations

from dataclasses import replace

from .suite import Case


def case_from_version_1(case: Case) -> Case:
    """Version 1 told the judge these facts through the names of a case's axes."""
    return replace(
        case,
        writes_out="out" in case.axes,
        mixed_dtypes="mixed_dtypes" in case.axes,
        misshapen="bad_shape" in case.axes,
        extreme=not {"nan", "inf", "huge"}.isdisjoint(case.axes),
        unsound_gradient="unsound_gradient" in case.axes,
        measures_accuracy="accuracy" in case.axes,
    )
