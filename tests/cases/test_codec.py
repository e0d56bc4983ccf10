"""Case files that a person has saved or edited."""

import json

import pytest

from torchtwin_cases import Builder, Case, Data, Rule, codec, torch


def example():
    b = Builder()
    b.observe("result", torch.neg(b.let("x", Data.of([1, 2], "int8"))))
    return Case(b.program(), rule=Rule("exact"))


TEXT = json.dumps(json.loads(codec.dumps("case", id="ops/neg/int8", case=example())), indent=1)


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", " \r\n").encode(),
        TEXT.replace('":', ' ":').replace('"Let"', '" Let "').replace('"ops/', '" ops/').encode(),
    ],
    ids=["BOM", "UTF-16", "CRLF", "spaces"],
)
def test_a_case_reads_the_same_however_it_was_saved(saved):
    assert codec.loads("case", saved) == {"id": "ops/neg/int8", "case": example()}


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"shape"', '"shpae"', "unknown key 'shpae'; did you mean 'shape'"),
        ('"label"', '"name"', "unknown key 'name'"),
        ('"format"', '"fromat"', "unknown key 'fromat'"),
        ('"Observe"', '"Obsevre"', "unknown type 'Obsevre'; did you mean 'Observe'"),
        ('"path": "neg"', '"path": 1', "'path' of a Lib: Expected `str`"),
        ('"exact"', '"exactly"', "'kind' of a Rule: Invalid enum value 'exactly'"),
        ('"int8"', '"int9"', "'dtype' of a Data"),
        ('"AQI="', '"A?I="', "no bytes"),
    ],
)
def test_a_misspelling_is_named_with_its_line(old, new, complaint):
    line = TEXT[: TEXT.index(old)].count("\n") + 1
    with pytest.raises(codec.FormatError, match=f"^line {line}, .*{complaint}"):
        codec.loads("case", TEXT.replace(old, new))
