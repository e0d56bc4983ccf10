from dataclasses import replace

import numpy as np
import pytest

from torchtwin_reports import Finding, ReportError, Result, ScriptCheck, compare_arrays, merge_runs, scores, speed
from torchtwin_reports.badge import render_badge
from torchtwin_reports.text import percent


def test_an_id_passes_when_it_has_valid_cases_and_all_pass(run):
    ops = scores.suite_scores(run)["ops"]
    assert (ops.of_ids, ops.of_cases, ops.share) == ("2 of 9", "39 of 108", "22.2%")


def test_pairs_and_ops_are_counted_without_their_refusals(run):
    text = scores.op_coverage(replace(run, results=(*run.results, Result("ops/add/errors", {"diverge": 1}))))
    assert text.startswith("2 of 9 pairs of op and dtype pass (22.2%), and 1 of 7 ops")


def test_a_share_is_never_rounded_up_to_all():
    assert (percent(99_999, 100_000), percent(5, 5), percent(0, 0)) == ("99.9%", "100%", "–")


def test_findings_rank_by_harm_with_known_ones_last(run):
    names = [finding.id.split("/")[1] for finding in scores.ranked(run)]
    assert names == ["sort", "asinh", "Adam", "gelu", "lu", "t"]


def test_slight_and_arguable_findings_come_after_plain_faults_and_before_lacks(run):
    lu, _, gelu, asinh, adam = run.findings[:5]
    findings = (lu, replace(asinh, arguable="a pole"), replace(adam, slight=True), replace(gelu, harm="exception"))
    names = [finding.id.split("/")[1] for finding in scores.ranked(replace(run, findings=findings))]
    assert names == ["gelu", "asinh", "Adam", "lu"]


def test_the_verdict_tells_unexpected_from_known_from_clean(run):
    assert scores.conclusion(run) == scores.Conclusion("fail", "5 unexpected findings")
    known = replace(run, results=run.results[8:9], findings=run.findings[1:2])
    assert scores.conclusion(known) == scores.Conclusion("known", "Nothing unexpected, 1 known finding")
    clean = replace(run, results=run.results[:2], findings=())
    assert scores.conclusion(clean).tone == "pass"
    assert scores.conclusion(replace(clean, partial=True)).tone == "known"
    assert scores.conclusion(replace(clean, results=())).headline == "No valid case ran"
    assert scores.conclusion(replace(run, findings=())).tone == "fail"


def test_a_run_of_which_nothing_is_offered_fails(run):
    declined = Result("ops/lu/float32", {"unsupported": 50}, excused=True)
    nothing = replace(run, results=(declined,), findings=(), not_offered={"ops/lu/*": "No."})
    assert scores.conclusion(nothing) == scores.Conclusion("fail", "No selected id is offered")
    assert scores.conclusion(replace(nothing, results=(declined, run.results[1]))).tone == "known"


def test_one_call_that_was_not_checked_costs_the_best_verdict_and_colour(run):
    clean = replace(run, results=run.results[:2], findings=(), script=ScriptCheck("a.py", 9, 2))
    skipped = replace(clean, script=replace(clean.script, unchecked={"neg": "too large"}))
    assert [scores.conclusion(each).tone for each in (clean, skipped)] == ["pass", "known"]
    assert ["#1a7f37" in render_badge(each) for each in (clean, skipped)] == [True, False]


def test_a_sampled_run_says_how_much_ran(run):
    assert scores.caveats(replace(run, sampled=True, planned=500)) == [
        "Sampled evenly to fit a time budget. 10 of 500 ids ran."
    ]


def test_a_script_is_not_vouched_for_past_what_was_checked(run):
    clean = replace(run, results=run.results[:2], findings=(), script=ScriptCheck("a.py", 9, 2))
    assert "every call that was checked agrees" in scores.script_conclusion(clean)[0]
    assert "as far as it was checked" in scores.script_conclusion(replace(clean, sampled=True))[0]
    assert "would not run" in scores.script_conclusion(replace(clean, script=ScriptCheck("a.py", 9, 2, ("lu",))))[0]


def test_an_excerpt_holds_the_differences_and_their_neighbours():
    wanted = np.zeros(1000, np.float32)
    got = wanted.copy()
    got[[0, 700]] = 0.1
    excerpt = compare_arrays("y", wanted, got, wanted != got)
    assert [excerpt.indices[position] for position in excerpt.differing] == [0, 700]
    assert {1, 699, 701} < set(excerpt.indices)
    assert (excerpt.actual[0], len(excerpt.actual), excerpt.total_differing) == ("0.1", 12, 2)


def test_a_name_is_checked_if_any_shard_checked_it(run):
    [space] = run.namespaces
    shards = [
        replace(run, results=results, findings=(), namespaces=(replace(space, unchecked=unchecked),))
        for results, unchecked in ((run.results[:3], ("det", "inv")), (run.results[3:], ("inv", "qr")))
    ]
    assert merge_runs(shards).namespaces == (replace(space, unchecked=("inv",)),)


def test_shards_merge_into_the_whole(run):
    asinh = run.findings[3]
    parts = [replace(asinh, cases=2, also=()), replace(asinh, id=asinh.also[0], cases=10, also=(), script="")]
    shards = [
        replace(run, results=results, findings=(part,), shard=shard, stale=stale, command=("check", "--shard", shard))
        for results, part, shard, stale in zip(
            (run.results[:3], run.results[3:]), parts, ("1/2", "2/2"), (("a", "b"), ("b",))
        )
    ]
    merged = merge_runs(shards)
    assert (merged.results, merged.findings, merged.stale) == (run.results, (asinh,), ("b",))
    assert (merged.command, merged.partial, merged.axes["nan"]) == (("check",), False, 84)
    assert merge_runs(shards[:1]).partial


def test_runs_that_overlap_or_differ_do_not_merge(run):
    with pytest.raises(ReportError, match="overlap"):
        merge_runs([run, run])
    with pytest.raises(ReportError, match="seed 8"):
        merge_runs([run, replace(run, seed=8, results=(Result("a/b/c", {"pass": 1}),))])


@pytest.mark.parametrize(
    ("other", "complaint"),
    [
        ({"selection": ("--axis", "empty")}, "no selection, and another the selection --axis empty"),
        ({"shard": "2/3"}, "a shard of 2, and another a shard of 3"),
        ({"shard": ""}, "another no shard"),
        ({"corpus": "a1"}, "another the corpus a1"),
        ({"tolerances": {"*": (1.0, 1.0)}}, "tolerances"),
        ({"not_offered": {"*": "No."}}, "not offered"),
    ],
)
def test_shards_of_different_runs_do_not_merge(run, other, complaint):
    first, second = replace(run, results=run.results[:3], shard="1/2"), replace(run, results=(), shard="2/2")
    assert not merge_runs([first, second]).partial
    with pytest.raises(ReportError, match=complaint):
        merge_runs([first, replace(second, **other)])


def test_a_class_is_judged_by_its_geometric_mean_and_misses_if_a_workload_is_missing(benchmark_run):
    small, dense = speed.groups(benchmark_run)
    assert (small.mean, small.worst, small.met, small.rows[0].spread) == ("4×", "2×", True, "4–9")
    assert (dense.mean, dense.met, dense.rows[1].grade) == ("0.5×", False, "missing")
    assert dense.rows[0].rates == "100 GFLOPS, 50% of peak, 1.5× NumPy"


def test_bfloat16_is_held_to_its_own_peak(benchmark_run):
    timing = replace(benchmark_run.timings[2], id="bfloat16/square", numpy=())
    ceiling = replace(benchmark_run.ceilings[0], bfloat16_flops=4e11)
    (group,) = speed.groups(replace(benchmark_run, timings=(timing,), ceilings=(ceiling,)))
    assert group.rows[0].rates == "100 GFLOPS, 25% of peak"


@pytest.mark.parametrize(("target", "reference"), [(np.inf, 1.0), (1e300, 1e-300), (1.0, np.inf), (0.0, 1.0)])
def test_times_with_no_finite_ratio_miss_the_goal(benchmark_run, target, reference):
    timing = replace(benchmark_run.timings[0], target=(target,), reference=(reference,))
    [small] = speed.groups(replace(benchmark_run, timings=(timing,)))
    assert (small.mean, small.met) == ("–", False)


def test_a_likely_repeat_and_a_script_unfit_to_paste_rank_after_the_other_plain_faults(run):
    def found(name, harm, script="", **more):
        return Finding(f"ops/{name}/float32", "diverge", harm, "value", "wrong", script=script, **more)

    findings = (
        found("add", "crash", "import torchtwin_harness"),
        found("cat", "crash", "1.0, " * 200),
        found("fft.fftn", "crash"),
        found("fft.rfft", "crash"),
        found("fft.hfft2", "gradient"),
        found("fft.ifft", "value"),
        found("sin", "exception"),
        found("tan", "value", slight=True),
    )
    names = [finding.id.split("/")[1] for finding in scores.ranked(replace(run, findings=findings))]
    assert names == ["fft.fftn", "fft.hfft2", "sin", "add", "cat", "fft.rfft", "fft.ifft", "tan"]
