import pytest

from torchtwin_harness import expectations
from torchtwin_harness.errors import CannotRun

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
        ("axis", "axes"),
        ("= 1", "= 2"),
    ],
)
def test_a_loose_entry_is_refused(tmp_path, old, new):
    (tmp_path / "e.toml").write_text(ENTRY.replace(old, new))
    with pytest.raises(CannotRun, match="cannot use the expectations"):
        expectations.load(tmp_path / "e.toml")


def test_the_bundled_file_is_valid():
    assert expectations.load(expectations.bundled("torchtwin"))
