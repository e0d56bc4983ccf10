import json

import pytest
import torch

from torchtwin_harness.testing import compare


def rough_neg(x):
    return x.nan_to_num(0, torch.inf, -torch.inf) * -(1 - 1e-7)


def test_compare_takes_a_tolerance_kinds_of_case_to_leave_out_and_a_folder(tmp_path):
    options = {"dtypes": [torch.float64], "depth": "quick", "device": "cpu", "out": tmp_path}
    with pytest.raises(AssertionError, match="rtol=1e-08"):
        compare("neg", rough_neg, rtol=1e-8, ignore=["nan"], **options)
    assert json.loads((tmp_path / "report.json").read_text())["findings"]
    with pytest.raises(AssertionError, match="nan"):
        compare("neg", rough_neg, rtol=1e-6, atol=1e-300, **options)
