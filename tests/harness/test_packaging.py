from pathlib import Path

import tomlkit

ROOT = Path(__file__).parents[2]


def test_the_harness_alone_needs_what_the_check_extra_does_but_for_pytorch():
    whole, alone = (tomlkit.parse((ROOT / path / "pyproject.toml").read_text())["project"] for path in ("", "harness"))
    extra = {name for name in whole["optional-dependencies"]["check"] if not name.startswith("torch==")}
    assert (set(alone["dependencies"]), alone["version"]) == ({"numpy>=1.26", *extra}, whole["version"])
