"""The version of PyTorch that torchtwin answers as."""

import operator
import re
from collections.abc import Callable
from typing import Any

from torchtwin._names.lazy import namespace

__all__ = ["TorchVersion"]
__getattr__, __dir__ = namespace(__name__)


_VERSION = re.compile(r"v?(\d+(?:\.\d+)*)(?:[.-]?(dev|a|b|rc|post)(\d*))?(?:\.dev\d*)?(?:\+(.+))?")
_STAGES = ("dev", "a", "b", "rc", None, "post")


def _order(version: object) -> tuple[Any, ...] | None:
    text = ".".join(map(str, version)) if isinstance(version, tuple | list) else str(version)
    parts = _VERSION.fullmatch(text.strip())
    if parts is None:
        return None
    release = [int(number) for number in parts[1].split(".")]
    while release and release[-1] == 0:
        release.pop()
    return release, _STAGES.index(parts[2]), int(parts[3] or 0), parts[4] or ""


def _comparison(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    def method(self: str, other: object) -> bool:
        ours, theirs = _order(self), _order(other)
        return compare(str(self), other) if ours is None or theirs is None else compare(ours, theirs)

    return method


class TorchVersion(str):
    """A string that compares as a version, with strings, tuples and `packaging` versions: "2.13" is above "2.8"."""

    __slots__ = ()
    __hash__ = str.__hash__
    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)


__version__ = TorchVersion("2.13.0+cpu")
