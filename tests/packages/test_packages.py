"""The comparison behind `make packages`, which itself is too slow for the tests."""

import importlib.util
import math
import sys
from pathlib import Path

import pytest

spec = importlib.util.spec_from_file_location("packages", Path(__file__).with_name("packages.py"))
packages = sys.modules["packages"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(packages)


def result(*values, kind="float32", shape=(2,)):
    return {"loss": {"type": kind, "shape": list(shape), "values": list(values)}}


def test_rounding_passes_and_is_measured():
    assert packages.difference(result(1.0, 2.00002), result(1.0, 2.0)) == pytest.approx(1e-5)


@pytest.mark.parametrize(
    "ours",
    [result(1.0, 2.001), result(1.0, math.nan), result(1.0, 2.0, kind="float64"), result(1.0, 2.0, shape=(1, 2)), {}],
)
def test_any_other_difference_fails(ours):
    with pytest.raises(packages.JobFailed):
        packages.difference(ours, result(1.0, 2.0))


@pytest.mark.parametrize("special", [math.inf, math.nan])
def test_an_infinity_or_a_nan_of_pytorchs_excuses_nothing(special):
    assert packages.difference(result(special, 2.00002), result(special, 2.0)) < 2e-5
    for ours in (result(special, 3.0), result(1.0, 2.0)):
        with pytest.raises(packages.JobFailed):
            packages.difference(ours, result(special, 2.0))


def test_the_docs_have_a_row_for_each_job_at_its_pinned_versions():
    table = packages.TABLE.search(packages.DOCS.read_text())[0]
    for job in packages.all_jobs().values():
        assert job.answers.exists() and packages.row(job, "").removesuffix(" |\n") in table
