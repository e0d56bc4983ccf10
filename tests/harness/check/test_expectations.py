import codecs

import pytest

from torchtwin_harness.errors import CannotRun
from torchtwin_harness.findings import expectations
from torchtwin_harness.findings.ways import Way

ENTRY = 'version = 1\n[[expect]]\nid = "ops/add/*"\nsymptom = "value"\naxis = "nan"\nkind = "bug"\nreason = "Why."\n'


def test_an_entry_excuses_its_ids_symptom_and_axis_alone(tmp_path):
    (tmp_path / "e.toml").write_text(ENTRY)
    [known] = expectations.load(tmp_path / "e.toml")
    assert (known.covers("ops/add/int8"), known.covers("ops/addmm/int8")) == (True, False)
    assert known.excuses(Way("value", "differs"), ["nan"])
    assert not known.excuses(Way("value", "differs"), ["inf"])
    assert not known.excuses(Way("crash", "differs"), ["nan"])
    assert not known.excuses(Way("value", "differs", flaky=True), ["nan"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"value"', '"*"'),
        ('"ops/add/*"', '"*"'),
        ('"Why."', '" "'),
        ('"bug"', '"flaky"'),
        ('"value"', '"Value"'),
        ('"nan"', "3"),
        ("= 1", "= 3"),
        ('axis = "nan"', 'way = "finite for finite"'),
        ('axis = "nan"', 'input = "large"'),
        ('axis = "nan"', "absolute = -1"),
        ('axis = "nan"', "cases = 3"),
        ('axis = "nan"', "values = -0.1"),
        ('axis = "nan"', "flaky = true"),
    ],
)
def test_a_loose_entry_is_refused(tmp_path, old, new):
    (tmp_path / "e.toml").write_text(ENTRY.replace(old, new))
    with pytest.raises(CannotRun, match="cannot use the expectations"):
        expectations.load(tmp_path / "e.toml")


@pytest.mark.parametrize(
    "saved",
    [
        ENTRY.encode("utf-8-sig"),
        ENTRY.encode("utf-16"),
        ENTRY.replace("\n", "\r\n").encode(),
        ENTRY.replace("\n", " \t\n  ").replace('= "', '= " ').replace('" \t', ' " \t').encode(),
    ],
    ids=["BOM", "UTF-16", "CRLF", "spaces"],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "e.toml").write_bytes(saved)
    assert expectations.load(tmp_path / "e.toml") == [
        expectations.Expectation(0, "ops/add/*", ("value",), ("nan",), "bug", "Why.")
    ]


@pytest.mark.parametrize(
    ("misspelt", "complaint"),
    [
        (
            ENTRY + "\n" + ENTRY[12:].replace("symptom", "symtpom"),
            "line 11: unknown key 'symtpom'; did you mean 'symptom'",
        ),
        (ENTRY.replace("[expect]", "[expects]"), "line 2: unknown key 'expects'; did you mean 'expect'"),
        (ENTRY.replace("version", "verison"), "line 1: unknown key 'verison'"),
        (ENTRY + ENTRY[12:].replace("bug", "bugg"), "line 12: entry 2 needs `kind`"),
    ],
    ids=["key", "table", "version", "value"],
)
def test_a_misspelling_is_named_with_its_line(tmp_path, misspelt, complaint):
    (tmp_path / "e.toml").write_text(misspelt)
    with pytest.raises(CannotRun, match=complaint):
        expectations.load(tmp_path / "e.toml")


def test_an_update_keeps_the_byte_order_mark_and_the_line_ends(tmp_path):
    (path := tmp_path / "e.toml").write_bytes(before := codecs.BOM_UTF8 + ENTRY.replace("\n", "\r\n").encode())
    expectations.update(path, [], [{"id": "ops/neg/int8", "symptom": "value", "kind": "bug", "reason": "Off."}])
    assert path.read_bytes().startswith(before.replace(b"= 1", b"= 2"))
    assert path.read_bytes().count(b"\n") == path.read_bytes().count(b"\r\n")
    assert [known.pattern for known in expectations.load(path)] == ["ops/add/*", "ops/neg/int8"]


def test_the_bundled_file_is_valid():
    assert expectations.load(expectations.bundled("torchtwin"))


AT_NAN = "real(x) if x.requires_grad else real(x).masked_fill_(x.isnan(), 0)"


def updated(project, neg):
    """The command that checks a faulty `neg`, against the entries that were written for it."""
    check = ["check", "--target", project.target("wrong", neg), "-k", "^ops/neg/float32", "--shrink-time", "0"]
    check += ["--expectations", "known.toml"]
    assert project.run(*check, "--update-expectations").returncode == 0
    return check


def test_an_entry_for_a_fault_at_nan_excuses_no_other_value(project):
    check = updated(project, f"return {AT_NAN}")
    [known] = [each for each in expectations.load(project.folder / "known.toml") if each.symptoms == ("value",)]
    assert (known.ways, known.inputs) == (("finite for NaN",), ("NaN",))
    assert project.run(*check, "--seed", "1").returncode == 0
    project.target("wrong", f"return ({AT_NAN}) + 1")
    assert project.run(*check).returncode == 1


def test_an_entry_bounds_the_error_and_hides_no_later_difference(project):
    check = updated(project, "y = real(x)\nreturn y + y.detach().nan_to_num(0, 0, 0).clamp(-9, 9) * 1e-4")
    assert project.run(*check).returncode == 0
    for worse, symptom in (
        ("y * 1.01", "value"),
        ("y.detach() * 1.00005 + 0 * y.clamp(-1, 1).nan_to_num()", "gradient"),
    ):
        project.target("wrong", f"y = real(x)\nreturn {worse} if x.requires_grad else y")
        assert project.run(*check, "--axis", "database").returncode == 1
        assert symptom in {finding["symptom"] for finding in project.report()["findings"] if not finding["excuse"]}


def test_an_entry_of_version_1_holds_and_an_update_narrows_it(project):
    text = ENTRY.replace("add/*", "neg/float32").replace('axis = "nan"\n', "").replace("bug", "intended")
    (project.folder / "known.toml").write_text(text)
    check = ["check", "--target", project.target("wrong", f"return {AT_NAN}"), "-k", "^ops/neg/float32"]
    done = project.run(*check, "--expectations", "known.toml")
    assert (done.returncode, "1 expectation excuses a difference of any size" in done.stdout) == (0, True)
    updated(project, f"return {AT_NAN}")
    [known] = expectations.load(project.folder / "known.toml")
    assert (known.ways, known.kind, known.reason) == (("finite for NaN",), "intended", "Why.")
