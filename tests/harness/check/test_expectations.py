import codecs

import pytest

from torchtwin_harness.errors import CannotRun
from torchtwin_harness.findings import expectations
from torchtwin_reports import Finding

ENTRY = 'version = 1\n[[expect]]\nid = "ops/add/*"\nsymptom = "value"\naxis = "nan"\nkind = "bug"\nreason = "Why."\n'


def test_an_entry_excuses_its_ids_symptom_and_axis_alone(tmp_path):
    (tmp_path / "e.toml").write_text(ENTRY)
    [known] = expectations.load(tmp_path / "e.toml")
    assert (known.covers("ops/add/int8"), known.covers("ops/addmm/int8")) == (True, False)
    assert known.excuses("value", ["nan"])
    assert not known.excuses("value", ["inf"])
    assert not known.excuses("crash", ["nan"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"value"', '"*"'),
        ('"ops/add/*"', '"*"'),
        ('"Why."', '" "'),
        ('"bug"', '"flaky"'),
        ('"value"', '"Value"'),
        ('"nan"', "3"),
        ("= 1", "= 2"),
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
    expectations.update(path, [], [Finding("ops/neg/int8", "diverge", "value", "value", "off")], [])
    assert path.read_bytes().startswith(before)
    assert path.read_bytes().count(b"\n") == path.read_bytes().count(b"\r\n")
    assert [known.pattern for known in expectations.load(path)] == ["ops/add/*", "ops/neg/int8"]


def test_the_bundled_file_is_valid():
    assert expectations.load(expectations.bundled("torchtwin"))
