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
