"""What a run was asked to do."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass

from .workers.targets import TargetSpec


@dataclass(frozen=True)
class Settings:
    """docs/cli.md describes each field under its flag. xdist's workers get them as JSON."""

    target: TargetSpec
    select: str | None = None
    seed: int = 0
    depth: str = "standard"
    axes: str | None = None
    without_axes: str | None = None
    generated_only: bool = False
    shard: tuple[int, int] | None = None
    timeout: float = 10.0
    shrink_time: float = 2.0
    reference_python: str | None = None
    use_cache: bool = True
    export: str | None = None  # the folder that `torchtwin export` wrote
    script_cases: str | None = None  # the folder in which `--script` left the script's calls
    corpus: tuple[str, ...] = ()
    expectations: str | None = None
    update: bool = False  # `--update-expectations`

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def from_json(text: str) -> Settings:
        fields = json.loads(text, object_hook=lambda d: {k: tuple(v) if type(v) is list else v for k, v in d.items()})
        return Settings(**fields | {"target": TargetSpec(**fields["target"])})
