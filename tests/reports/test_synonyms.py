from dataclasses import replace

import pytest

from torchtwin_reports import Finding
from torchtwin_reports.grouping import grouped
from torchtwin_reports.text import heading


def wrong(name):
    return Finding(id=f"ops/{name}/float32", status="diverge", symptom="value", harm="value", cases=1, message="wrong")


def test_one_operation_under_several_names_is_one_finding():
    [finding] = grouped([wrong("addmm"), wrong("addmm.decomposed")])
    assert (finding.cases, heading(finding)) == (2, "ops/addmm/float32 (and as addmm.decomposed)")


def test_modes_with_kernels_of_their_own_stay_apart():
    findings = grouped([wrong("div.floor_rounding"), wrong("div.trunc_rounding"), wrong("floor_divide")])
    assert sorted(len(finding.ids) for finding in findings) == [1, 2]


@pytest.mark.parametrize(
    "names",
    [
        "nn.functional.avg_pool1d nn.functional.avg_pool3d",
        "fft.hfftn fft.irfftn fft.rfft2 fft.ihfft",
        "fft.fft fft.ifftn",
        "argmin argmax",
        "max.binary minimum",
        "native_layer_norm nn.functional.layer_norm",
        "igamma igammac",
    ],
)
def test_siblings_are_one_finding_only_if_they_fail_alike(names):
    first, *others = (replace(wrong(name), axes=("gradient", "nan")) for name in names.split())
    [finding] = grouped([first, *others])
    assert heading(finding).startswith(f"{first.id} (and in ")
    assert len(grouped([replace(first, axes=("gradient", "huge")), *others])) == 2
    assert len(grouped([replace(first, arguable="a tie"), *others])) == 2


def test_ops_with_like_names_are_no_siblings():
    names = "fft.fft fft.rfft fft.fftshift nn.functional.softmin nn.functional.softmax amax argmax log1p log2 log10"
    assert len(grouped([replace(wrong(name), axes=("nan",)) for name in names.split()])) == 10


def test_the_same_error_in_two_ops_is_one_finding():
    raising = [replace(wrong(name), symptom="exception", cause="no such lowering") for name in ("add", "qr")]
    assert len(grouped(raising)) == 1


def test_a_wrong_second_derivative_is_shown_by_the_wrong_first():
    [finding] = grouped([replace(wrong("exp"), symptom=symptom) for symptom in ("second_gradient", "gradient")])
    assert (finding.symptom, finding.cases) == ("gradient", 2)


def test_hangs_and_flaky_crashes_join_a_steady_crash_of_their_operation():
    def dying(name, status, symptom):
        return replace(wrong(name), harm="crash", status=status, symptom=symptom, confirmed=status != "flaky" or None)

    own = [dying("a", "flaky", "crash"), dying("a", "timeout", "timeout"), dying("a", "flaky", "timeout")]
    findings = grouped([*own, dying("a", "crash", "crash"), dying("b", "flaky", "crash")])
    assert sorted((f.id[4], f.status) for f in findings) == [("a", "crash"), ("b", "flaky")]
    assert [(f.status, f.cases) for f in grouped(own)] == [("timeout", 3)]
